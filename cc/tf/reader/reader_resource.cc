#include "cc/tf/reader/reader_resource.h"

namespace ckpt {

StatusOr<CheckpointPtr> ReaderResource::Get() const {
  if (CheckpointPtr checkpoint = snapshot_.Take()) return checkpoint;
  return FailedPrecondition("the reader of ", Quote(given_path_), " is closed");
}

Status ReaderResource::AsGraphDef(GraphDefBuilder* builder, Node** out) const {
  TF_ASSIGN_OR_RETURN(CheckpointPtr checkpoint, Get());
  TF_ASSIGN_OR_RETURN(*out, ReaderRecipe(std::move(checkpoint))(builder));
  return OkStatus();
}

StatusOr<CheckpointPtr> CheckpointInput(OpKernelContext* ctx, int input) {
  TF_ASSIGN_OR_RETURN(const auto reader,
                      ResourceInput<ReaderResource>(ctx, input));
  return reader->Get();
}

AddValue ReaderRecipe(CheckpointPtr checkpoint) {
  const Tensor path(tstring(checkpoint->path()));
  const OpenOptions options = checkpoint->options();
  // Where the fingerprint costs no reading, the files need not be held for it.
  StatusOr<std::string> known;
  if (!checkpoint->fingerprint_reads_files())
    known = std::exchange(checkpoint, nullptr)->Fingerprint();
  return [=](GraphDefBuilder* builder) -> StatusOr<Node*> {
    TF_ASSIGN_OR_RETURN(const std::string fingerprint,
                        checkpoint ? checkpoint->Fingerprint() : known);
    return AddNode(builder->opts()
                       .WithAttr("verify", options.verify)
                       .WithAttr("mmap", options.mmap)
                       .WithAttr("fingerprint", fingerprint),
                   "Ckpt>Reader", {AddConstant(builder, path)});
  };
}

}  // namespace ckpt
