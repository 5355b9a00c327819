// The table and its initializers. Each initializer also fills stock's
// HashTableV2. A table that is already filled stays as it is, and other data
// for it is FailedPrecondition.

#include "cc/tf/common/shape_functions.h"

namespace ckpt {
namespace {

// Handle data as on stock's mutable tables: the key, then the value.
Status TableHandleShape(InferenceContext* c) {
  tensorflow::DataType key_dtype, value_dtype;
  ShapeHandle value_shape;
  TF_RETURN_IF_ERROR(c->GetAttr("key_dtype", &key_dtype));
  TF_RETURN_IF_ERROR(c->GetAttr("value_dtype", &value_dtype));
  TF_RETURN_IF_ERROR(ShapeFromAttr(c, "value_shape", &value_shape));
  c->set_output_handle_shapes_and_types(
      0, {{c->Scalar(), key_dtype}, {value_shape, value_dtype}});
  return AllScalars(c);
}

Status FindShape(InferenceContext* c) {
  ShapeHandle shape;
  TF_RETURN_IF_ERROR(c->Concatenate(c->input(1), HandleShape(c, 1), &shape));
  c->set_output(0, shape);
  return ScalarInputs(c, {0});
}

constexpr char kOnDuplicate[] =
    "on_duplicate: {'error', 'first', 'last'} = 'error'";

}  // namespace

// A table that is only on its way to a packed one names that in `packing_to`.
// It then spills beside it, and takes little memory. Packing uses it up.
REGISTER_OP("Ckpt>Table")
    .Output("table: resource")
    .Attr("key_dtype: {string, int32, int64}")
    .Attr("value_dtype: type")
    .Attr("value_shape: shape = { unknown_rank: true }")
    .Attr("container: string = ''")
    .Attr("shared_name: string = ''")
    .Attr("packing_to: string = ''")
    .SetIsStateful()
    .SetShapeFn(TableHandleShape);

// The shape of `fallback` is any suffix of the result's.
REGISTER_OP("Ckpt>TableFind")
    .Input("table: resource")
    .Input("keys: Tkeys")
    .Input("fallback: Tvalues")
    .Output("values: Tvalues")
    .Attr("Tkeys: {string, int32, int64}")
    .Attr("Tvalues: type")
    .SetShapeFn(FindShape);

// Starts loading what the table reads from files into the page cache.
REGISTER_OP("Ckpt>TablePrefetch")
    .Input("table: resource")
    .SetShapeFn(AllScalars);

// Packs a table, or the rows of a tensor. With both, the table gives each key's
// row, counted from `first_row`. Values are `cast`, or quantized to `bits`.
// `index` is the metric of a search index, which may have one batch of queries.
REGISTER_OP("Ckpt>Pack")
    .Input("table: tables * resource")
    .Input("tensor: tensors * resource")
    .Input("prefix: string")
    .Input("sample_queries: Tsample")
    .Output("warnings: string")
    .Attr("tables: int >= 0")
    .Attr("tensors: int >= 0")
    .Attr("first_row: int >= 0 = 0")
    .Attr("cast: list(type) >= 0 = []")
    .Attr("bits: int = 0")
    .Attr("oov_token: list(string) = []")
    .Attr("reserved_tokens: list(string) = []")
    .Attr("index: {'', 'dot', 'cosine', 'l2'} = ''")
    .Attr("index_seed: int = 0")
    .Attr("Tsample: list({float}) >= 0 = []")
    .SetIsStateful()
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->Vector(c->UnknownDim()));
      return OkStatus();
    });

// Streams the table into a new packed table.
REGISTER_OP("Ckpt>SaveTable")
    .Input("table: resource")
    .Input("prefix: string")
    .SetShapeFn(AllScalars);

// `values` holds one name, or none for row numbers. A `vocabulary` instead
// numbers the keys from `skip_rows` on that are not ignored, from 0 and without
// gaps, and maps them "to_ids" or "from_ids".
REGISTER_OP("Ckpt>InitializeTableFromCheckpoint")
    .Input("table: resource")
    .Input("reader: resource")
    .Input("keys: string")
    .Input("values: string")
    .Input("ignore_keys: Tstored")
    .Attr("Tstored: {string, int32, int64}")
    .Attr("Tkeys: {string, int32, int64}")
    .Attr("Tvalues: type")
    .Attr("vocabulary: {'none', 'to_ids', 'from_ids'} = 'none'")
    .Attr("skip_rows: int >= 0 = 0")
    .Attr(kOnDuplicate)
    .SetShapeFn([](InferenceContext* c) { return ScalarInputs(c, {0, 1, 2}); });

// The column attributes are as in cc/text/text_fields.h. A `text_crc` other
// than -1 refuses a file whose text has changed. Outputs that checksum, and how
// many line numbers were given out; both are -1 if the file was not read.
REGISTER_OP("Ckpt>InitializeTableFromTextFile")
    .Input("table: resource")
    .Input("filename: string")
    .Output("crc: int64")
    .Output("numbers: int64")
    .Attr("Tkeys: {string, int32, int64}")
    .Attr("Tvalues: type")
    .Attr("key_index: int")
    .Attr("value_index: int")
    .Attr("value_stop: int = 0")
    .Attr("vocab_size: int = -1")
    .Attr("delimiter: string = '\\t'")
    .Attr("offset: int = 0")
    .Attr("skip_lines: int = 0")
    .Attr("on_blank: {'error', 'skip', 'keep'} = 'error'")
    .Attr("validate_utf8: bool = true")
    .Attr("text_crc: int = -1")
    .Attr(kOnDuplicate)
    .SetShapeFn(AllScalars);

// From each token of a file to its id, or with `invert` back. The attributes
// are as in cc/text/vocabulary_source.h, and `text_crc` as above. `first`
// holds the bytes of the token with the lowest id, if there is one, and then
// those of the token for unknown ones, if the file names one.
REGISTER_OP("Ckpt>InitializeTableFromVocabulary")
    .Input("table: resource")
    .Input("filename: string")
    .Output("crc: int64")
    .Output("numbers: int64")
    .Output("fixed_ids: bool")
    .Output("first: string")
    .Output("warning: string")
    .Attr("Tkeys: {string, int32, int64}")
    .Attr("Tvalues: {string, int32, int64}")
    .Attr("invert: bool = false")
    .Attr("column: int = -1")
    .Attr("column_stop: int = -1")
    .Attr("delimiter: string = '\\t'")
    .Attr("quoted: bool = false")
    .Attr("skip_lines: int = 0")
    .Attr("on_blank: {'error', 'skip', 'keep'} = 'error'")
    .Attr("validate_utf8: bool = true")
    .Attr("from_keras: bool = false")
    .Attr("member: string = ''")
    .Attr("text_crc: int = -1")
    .Attr(kOnDuplicate)
    .Attr("drops_blank_end: bool = false")
    .SetShapeFn([](InferenceContext* c) {
      TF_RETURN_IF_ERROR(AllScalars(c));
      c->set_output(3, c->Vector(c->UnknownDim()));
      return OkStatus();
    });

// The outputs and `text_crc` are as for a text file.
REGISTER_OP("Ckpt>InitializeTableFromVectorFile")
    .Input("table: resource")
    .Input("filename: string")
    .Output("crc: int64")
    .Output("numbers: int64")
    .Attr("Tkeys: {string, int32, int64}")
    .Attr("Tvalues: {float} = DT_FLOAT")
    .Attr("validate_utf8: bool = true")
    .Attr("text_crc: int = -1")
    .Attr(kOnDuplicate)
    .SetShapeFn(AllScalars);

REGISTER_OP("Ckpt>InitializeTableFromDataset")
    .Input("table: resource")
    .Input("dataset: variant")
    .Attr(kOnDuplicate)
    .SetShapeFn(AllScalars);

}  // namespace ckpt
