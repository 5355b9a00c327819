#include "cc/formats/pytorch/pickle.h"

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "cc/base/fields.h"
#include "cc/catalog/limits.h"

namespace ckpt {
namespace {

// The opcodes of protocols 1 to 5, under the names that pickletools gives them.
enum class Opcode : uint8_t {
  kMark = '(',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kInt = 'I',
  kLong = 'L',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kBinFloat = 'G',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kAppend = 'a',
  kAppends = 'e',
  kBuild = 'b',
  kGlobal = 'c',
  kEmptyDict = '}',
  kEmptyList = ']',
  kEmptyTuple = ')',
  kTuple = 't',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kSetItems = 'u',
  kProto = 0x80,
  kNewObj = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kLong4 = 0x8b,
  kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d,
  kBinBytes8 = 0x8e,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kNewObjEx = 0x92,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
  kByteArray8 = 0x96,
};

class PickleMachine {
 public:
  PickleMachine(std::string_view bytes, std::deque<Pickled>& values)
      : size_(bytes.size()),
        input_(bytes),
        values_(values),
        other_(&values.emplace_back()) {}

  StatusOr<const Pickled*> Run() {
    while (true) {
      const size_t at = size_ - input_.rest().size();
      const auto opcode = static_cast<Opcode>(input_.Number(1));
      if (opcode == Opcode::kStop && stack_.size() == 1 && marks_.empty())
        return stack_[0];
      Step(opcode);
      if (!ok_ || !input_.ok())
        return DataLoss("its pickle is damaged at byte ", at);
      if (std::max({values_.size(), stack_.size(), marks_.size(), memo_.size(),
                    items_ / 4}) > kMaxValues)
        return PastLimit("its pickle passes the limit of ", kMaxValues,
                         " values");
    }
  }

 private:
  void Step(Opcode opcode) {
    switch (opcode) {
      case Opcode::kProto:
        return void(input_.Skip(1));
      case Opcode::kFrame:
        return void(input_.Skip(8));
      case Opcode::kMark:
        return marks_.push_back(stack_.size());
      case Opcode::kPop:
        return void(Pop());
      case Opcode::kPopMark:
      case Opcode::kAddItems:
        return MoveItems(PopMark(), other_);

      case Opcode::kBinPut:
        return void(memo_[input_.Number(1)] = Top());
      case Opcode::kLongBinPut:
        return void(memo_[input_.Number(4)] = Top());
      case Opcode::kMemoize:
        return void(memo_.insert_or_assign(memo_.size(), Top()));
      case Opcode::kBinGet:
        return Recall(input_.Number(1));
      case Opcode::kLongBinGet:
        return Recall(input_.Number(4));

      case Opcode::kNewFalse:
      case Opcode::kNewTrue:
        return PushInteger(opcode == Opcode::kNewTrue);
      case Opcode::kBinInt1:
        return PushInteger(input_.Number(1));
      case Opcode::kBinInt2:
        return PushInteger(input_.Number(2));
      case Opcode::kBinInt:
        return PushSigned(input_.Bytes(4));
      case Opcode::kLong1:
        return PushSigned(Counted(1));
      case Opcode::kLong4:
        return PushSigned(Counted(4));
      case Opcode::kInt:
      case Opcode::kLong:
        if (int64_t number;
            absl::SimpleAtoi(absl::StripSuffix(Line(), "L"), &number))
          return PushInteger(number);
        return stack_.push_back(other_);
      case Opcode::kBinFloat:
        input_.Skip(8);
        [[fallthrough]];
      case Opcode::kNone:
      case Opcode::kEmptySet:
        return stack_.push_back(other_);
      case Opcode::kFrozenSet:
        MoveItems(PopMark(), other_);
        return stack_.push_back(other_);

      case Opcode::kShortBinString:
      case Opcode::kShortBinBytes:
      case Opcode::kShortBinUnicode:
        return void(Push(Pickled::kText).text = Counted(1));
      case Opcode::kBinString:
      case Opcode::kBinBytes:
      case Opcode::kBinUnicode:
        return void(Push(Pickled::kText).text = Counted(4));
      case Opcode::kBinBytes8:
      case Opcode::kBinUnicode8:
      case Opcode::kByteArray8:
        return void(Push(Pickled::kText).text = Counted(8));

      case Opcode::kEmptyDict:
        return void(Push(Pickled::kDict));
      case Opcode::kEmptyList:
      case Opcode::kEmptyTuple:
        return PushTuple(0);
      case Opcode::kTuple1:
        return PushTuple(1);
      case Opcode::kTuple2:
        return PushTuple(2);
      case Opcode::kTuple3:
        return PushTuple(3);
      case Opcode::kTuple:
        return PushTuple(PopMark());
      case Opcode::kAppend:
        return AddItems(1, /*pairs=*/false);
      case Opcode::kAppends:
        return AddItems(PopMark(), /*pairs=*/false);
      case Opcode::kSetItem:
        return AddItems(2, /*pairs=*/true);
      case Opcode::kSetItems:
        return AddItems(PopMark(), /*pairs=*/true);

      case Opcode::kGlobal: {
        const std::string_view module = Line();
        return PushGlobal(module, Line());
      }
      case Opcode::kStackGlobal: {
        const std::string_view name = Pop()->text;
        return PushGlobal(Pop()->text, name);
      }
      case Opcode::kNewObjEx:
        Pop();
        [[fallthrough]];
      case Opcode::kNewObj:
      case Opcode::kReduce: {
        const Pickled *const arguments = Pop(), *const callee = Pop();
        Pickled& call = Push(Pickled::kCall);
        call.callee = callee, call.arguments = arguments;
        return;
      }
      case Opcode::kBuild: {
        const Pickled* const state = Pop();
        if (Top()->kind == Pickled::kCall) Top()->state = state;
        return;
      }
      case Opcode::kBinPersId: {
        const Pickled* const id = Pop();
        return void(Push(Pickled::kPersistent).arguments = id);
      }
      default:
        ok_ = false;
    }
  }

  std::string_view Counted(int count_bytes) {
    return input_.Bytes(input_.Number(count_bytes));
  }
  std::string_view Line() {
    const std::string_view line = input_.Bytes(input_.rest().find('\n'));
    input_.Skip(1);
    return line;
  }

  // Whether so many values lie above the last mark.
  bool Has(size_t count) {
    return ok_ &= count <= stack_.size() - (marks_.empty() ? 0 : marks_.back());
  }
  Pickled* Top() { return Has(1) ? stack_.back() : other_; }
  Pickled* Pop() {
    Pickled* const top = Top();
    if (ok_) stack_.pop_back();
    return top;
  }
  // Returns how many values lay above it.
  size_t PopMark() {
    if (!(ok_ &= !marks_.empty())) return 0;
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }
  void Recall(uint64_t key) {
    const auto found = memo_.find(key);
    if (ok_ &= found != memo_.end()) stack_.push_back(found->second);
  }

  Pickled& Push(Pickled::Kind kind) {
    return *stack_.emplace_back(&values_.emplace_back(Pickled{kind}));
  }
  void PushInteger(int64_t number) { Push(Pickled::kInteger).number = number; }
  void PushSigned(std::string_view bytes) {
    if (bytes.size() > 8) return stack_.push_back(other_);
    int64_t number = !bytes.empty() && (bytes.back() & 0x80) ? -1 : 0;
    bytes.copy(reinterpret_cast<char*>(&number), 8);
    PushInteger(number);
  }
  void PushGlobal(std::string_view module, std::string_view name) {
    Pickled& global = Push(Pickled::kGlobal);
    global.module = module, global.text = name;
  }
  void PushTuple(size_t count) {
    Pickled* const tuple = &values_.emplace_back(Pickled{Pickled::kList});
    MoveItems(count, tuple);
    stack_.push_back(tuple);
  }

  // To the value below them, if it is a kind of container that we follow.
  void AddItems(size_t count, bool pairs) {
    if (!Has(count + 1) || !(ok_ &= !pairs || count % 2 == 0)) return;
    Pickled* const to = stack_.end()[-1 - static_cast<int64_t>(count)];
    const bool fits =
        pairs ? to->kind == Pickled::kDict || to->kind == Pickled::kCall
              : to->kind == Pickled::kList;
    MoveItems(count, fits ? to : other_);
  }
  void MoveItems(size_t count, Pickled* to) {
    if (!Has(count)) return;
    if (to != other_) {
      to->items.insert(to->items.end(), stack_.end() - count, stack_.end());
      items_ += count;
    }
    stack_.resize(stack_.size() - count);
  }

  const size_t size_;
  Fields input_;
  std::deque<Pickled>& values_;
  // Every value of the kind kOther. It never changes.
  Pickled* const other_;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  absl::flat_hash_map<uint64_t, Pickled*> memo_;
  size_t items_ = 0;
  bool ok_ = true;
};

}  // namespace

const Pickled Pickled::kNothing;

const Pickled& Pickled::operator[](size_t i) const {
  return kind == kList && i < items.size() ? *items[i] : kNothing;
}

StatusOr<const Pickled*> ReadPickle(std::string_view bytes,
                                    std::deque<Pickled>& values) {
  return PickleMachine(bytes, values).Run();
}

}  // namespace ckpt
