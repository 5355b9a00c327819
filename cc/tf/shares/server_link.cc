#include "cc/tf/shares/server_link.h"

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "cc/base/snapshot.h"
#include "cc/search/shares.h"
#include "cc/tf/shares/server_watch.h"
#include "tensorflow/core/framework/node_def_builder.h"
#include "tensorflow/core/public/session.h"

namespace ckpt {
namespace {

using Feeds = std::vector<std::pair<std::string, Tensor>>;

// How long an answer may take. A first check, or an exact search, may read
// terabytes.
constexpr int64_t kRowsMilliseconds = 30'000, kPassMilliseconds = 86'400'000;

// Reaches a share through a session on its server. The session holds the share
// open, and the graph says how to open it. So after a restart of the server, a
// new session serves the same rows, or else fails.
class ServerLink : public ShareLink {
 public:
  ServerLink(std::string address, const Checkpoint& checkpoint,
             const Entry& matrix, int64_t begin, int64_t end)
      : address_(std::move(address)),
        checkpoint_(checkpoint),
        matrix_(matrix),
        begin_(begin),
        end_(end),
        watch_(address_) {}

  Status Open() const override { return Named(Connected().status()); }

  Status Gather(absl::Span<const int64_t> ids,
                absl::FunctionRef<void(const char*)> visit) const override {
    TF_ASSIGN_OR_RETURN(const std::vector<Tensor> rows,
                        Ask({{"ids", VectorTensor<int64_t>(ids)}}, {"rows"},
                            kRowsMilliseconds));
    if (rows[0].TotalBytes() !=
        ids.size() * RowElements(matrix_) * ElementSize(matrix_.dtype))
      return Named(DataLoss("its answer has the wrong size"));
    visit(static_cast<const char*>(rows[0].data()));
    return OkStatus();
  }

  StatusOr<ShareResults> Search(const ShareSearch& request) const override {
    const int64_t settings[] = {request.k, static_cast<int64_t>(request.metric),
                                request.dtype, request.allowed.has_value()};
    TF_ASSIGN_OR_RETURN(
        const std::vector<Tensor> found,
        Ask({{"settings", VectorTensor<int64_t>(absl::MakeConstSpan(settings))},
             {"recall", Tensor(request.recall)},
             {"queries", Tensor(tstring(request.queries))},
             {"bias", Tensor(tstring(request.bias))},
             {"allowed", VectorTensor<int64_t>(
                             request.allowed.value_or(std::vector<int64_t>()))},
             {"excluded", VectorTensor<int64_t>(request.excluded)},
             {"splits", VectorTensor<int64_t>(request.splits)}},
            {"top_k:0", "top_k:1"}, kPassMilliseconds));
    const size_t count = request.queries.size() / ElementSize(request.dtype) /
                         RowElements(matrix_) * request.k;
    if (found[0].TotalBytes() != 8 * count ||
        found[1].TotalBytes() != 8 * count)
      return Named(DataLoss("its answer has the wrong size"));
    const auto scores = Flat<double>(found[0]);
    const auto rows = Flat<int64_t>(found[1]);
    return ShareResults{{scores.begin(), scores.end()},
                        {rows.begin(), rows.end()}};
  }

 private:
  struct Connection {
    Connection(tensorflow::Session* owned, ServerWatch& its_watch)
        : session(owned), watch(its_watch) {}
    ~Connection() {
      watch.While([open = session] { return open->Close(); }).IgnoreError();
    }

    Status Create(tensorflow::GraphDef graph) const {
      return watch.While([open = session, graph = std::move(graph)] {
        return open->Create(graph);
      });
    }

    StatusOr<std::vector<Tensor>> Run(const Feeds& feeds,
                                      const std::vector<std::string>& fetches,
                                      int64_t milliseconds) const {
      const auto results = std::make_shared<std::vector<Tensor>>();
      TF_RETURN_IF_ERROR(watch.While([open = session, feeds, fetches,
                                      milliseconds, results] {
        tensorflow::RunOptions options;
        options.set_timeout_in_ms(milliseconds);
        return open->Run(options, feeds, fetches, {}, results.get(), nullptr);
      }));
      return std::move(*results);
    }

    const std::shared_ptr<tensorflow::Session> session;
    ServerWatch& watch;
  };

  Status Named(const Status& status) const {
    if (status.ok()) return status;
    const std::string_view message = absl::StripPrefix(
        status.message(), "From /job:share/replica:0/task:0:\n");
    // What follows is for those who debug TensorFlow.
    const size_t end = std::min(message.find("\nAdditional GRPC error"),
                                message.find("\n\t [[{{node"));
    return Status(
        status.code(),
        absl::StrCat("the server at ", address_, ", which has rows ", begin_,
                     " to ", end_ - 1, " of ", Describe(matrix_), ": ",
                     message.substr(0, end)));
  }

  StatusOr<tensorflow::GraphDef> Graph() const {
    using namespace tensorflow;
    TF_ASSIGN_OR_RETURN(const std::string fingerprint,
                        checkpoint_.Fingerprint());
    GraphDef graph;
    const auto add = [&](const char* name, const char* op,
                         std::vector<std::pair<const char*, DataType>> inputs) {
      NodeDefBuilder node(name, op);
      for (const auto& [input, dtype] : inputs) {
        TF_RETURN_IF_ERROR(NodeDefBuilder(input, "Placeholder")
                               .Attr("dtype", dtype)
                               .Finalize(graph.add_node()));
        node.Input(input, 0, dtype);
      }
      return node.Attr("path", checkpoint_.path())
          .Attr("fingerprint", fingerprint)
          .Attr("verify", checkpoint_.options().verify)
          .Attr("tensor_name", matrix_.name)
          .Attr("begin", begin_)
          .Attr("end", end_)
          .Finalize(graph.add_node());
    };
    TF_RETURN_IF_ERROR(add("rows", "Ckpt>ShareRows", {{"ids", DT_INT64}}));
    TF_RETURN_IF_ERROR(add("top_k", "Ckpt>ShareTopK",
                           {{"settings", DT_INT64},
                            {"recall", DT_FLOAT},
                            {"queries", DT_STRING},
                            {"bias", DT_STRING},
                            {"allowed", DT_INT64},
                            {"excluded", DT_INT64},
                            {"splits", DT_INT64}}));
    return graph;
  }

  StatusOr<std::shared_ptr<const Connection>> Connected() const {
    if (auto connection = connection_.Take()) return connection;
    tensorflow::SessionOptions options;
    options.target = "grpc://" + address_;
    options.config.set_operation_timeout_in_ms(kRowsMilliseconds);
    options.config.set_isolate_session_state(true);
    // As a cluster of its own, the server waits for no other task.
    tensorflow::JobDef& job = *options.config.mutable_cluster_def()->add_job();
    job.set_name("share");
    (*job.mutable_tasks())[0] = address_;
    options.config.mutable_graph_options()
        ->mutable_rewrite_options()
        ->set_disable_meta_optimizer(true);
    tensorflow::Session* session;
    TF_RETURN_IF_ERROR(tensorflow::NewSession(options, &session));
    const auto connection = std::make_shared<Connection>(session, watch_);
    TF_ASSIGN_OR_RETURN(const tensorflow::GraphDef graph, Graph());
    TF_RETURN_IF_ERROR(connection->Create(graph));
    const Tensor none(tensorflow::DT_INT64, TensorShape({0}));
    TF_RETURN_IF_ERROR(
        connection->Run({{"ids", none}}, {"rows"}, kPassMilliseconds).status());
    connection_.Replace(connection);
    return connection;
  }

  StatusOr<std::vector<Tensor>> Ask(const Feeds& feeds,
                                    const std::vector<std::string>& fetches,
                                    int64_t milliseconds) const {
    for (bool is_retry = false;; is_retry = true) {
      const auto connection = Connected();
      TF_RETURN_IF_ERROR(Named(connection.status()));
      auto answer = (*connection)->Run(feeds, fetches, milliseconds);
      if (answer.ok()) return answer;
      // A server that has started again knows no session.
      if (is_retry || !absl::IsAborted(answer.status()))
        return Named(answer.status());
      if (connection_.Take() == *connection) connection_.Replace(nullptr);
    }
  }

  const std::string address_;
  // It owns this link.
  const Checkpoint& checkpoint_;
  const Entry& matrix_;
  const int64_t begin_, end_;
  mutable ServerWatch watch_;
  mutable Snapshot<Connection> connection_;
};

}  // namespace

StatusOr<Checkpoint::Spread> SpreadOverServers(OpKernelContext* ctx) {
  TF_ASSIGN_OR_RETURN(const auto servers,
                      Attr<std::vector<std::string>>(ctx, "servers"));
  if (servers.empty()) return Checkpoint::Spread();
  for (const std::string& address : servers) {
    const size_t colon = address.rfind(':');
    if (int port; colon == address.npos ||
                  !absl::SimpleAtoi(address.substr(colon + 1), &port))
      return InvalidArgument(Quote(address), " is not a server's HOST:PORT");
  }
  return [servers](const Checkpoint& checkpoint, const Entry& matrix) {
    return std::make_shared<Shares>(
        matrix, servers.size(), [&](int number, int64_t begin, int64_t end) {
          return std::make_unique<ServerLink>(servers[number], checkpoint,
                                              matrix, begin, end);
        });
  };
}

}  // namespace ckpt
