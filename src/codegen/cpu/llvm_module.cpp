#include "codegen/cpu/llvm_module.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <numeric>
#include <span>

#include "codegen/cpu/llvm_arithmetic.h"
#include "codegen/cpu/pauses.h"
#include "expr/traverse.h"
#include "runtime/cpu_abi.h"

namespace tw {
namespace {

using llvm::BasicBlock;
using llvm::Value;

/// Arguments may have any alignment.
constexpr llvm::Align kAnyAlignment;

/// The branch that is all that a loop does, if a turn that skips it leaves the later ones nothing but to skip it too.
const LaneBranch* find_lasting_guard(const LaneLoop& loop) {
  const auto* guard = loop.body.empty() ? nullptr : std::get_if<LaneBranch>(&loop.body.back().node);
  if (guard == nullptr || !guard->else_body.empty() || uses(guard->condition, loop.index)) return nullptr;
  const auto is_same_each_turn = [&](const LaneStatement& statement) {
    const auto* let = std::get_if<LaneLet>(&statement.node);
    return let != nullptr && !uses(let->value, loop.index);
  };
  return std::all_of(loop.body.begin(), loop.body.end() - 1, is_same_each_turn) ? guard : nullptr;
}

/// Emits one function: the entry, or the task of a parallel loop.
class FunctionEmitter {
 public:
  FunctionEmitter(const MemoryPlan& memory, const Pauses& pauses, const CpuDescription& cpu, llvm::Module& module,
                  bool is_task)
      : memory_(memory),
        pauses_(pauses),
        cpu_(cpu),
        module_(module),
        builder_(module.getContext()),
        preamble_(module.getContext()) {
    function_ =
        is_task ? llvm::Function::Create(signature({pointer(), pointer(), builder_.getInt64Ty(), pointer()}),
                                         llvm::Function::InternalLinkage, "task", module)
                : llvm::Function::Create(signature({pointer()}), llvm::Function::ExternalLinkage, kEntrySymbol, module);
    function_->addFnAttr(llvm::Attribute::NoUnwind);
    // LLVM would turn a copying loop into a call, which costs more than a short row does.
    function_->addFnAttr("no-builtins");
    function_->addFnAttr("prefer-vector-width", std::to_string(8 * cpu.vector_bytes));
    preamble_.SetInsertPoint(new_block("preamble"));
    builder_.SetInsertPoint(new_block("start"));
    preamble_.SetInsertPoint(preamble_.CreateBr(builder_.GetInsertBlock()));
    exit_ = new_block("exit");
  }

  void emit_body(const LaneBlock& body) {
    emit(body);
    builder_.CreateBr(exit_);
    builder_.SetInsertPoint(exit_);
    // Streamed stores are not ordered with the ones by which a task says that it is done.
    if (has_streamed_) builder_.CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {}, {});
    builder_.CreateRetVoid();
  }

 private:
  llvm::Type* pointer() { return builder_.getPtrTy(); }
  llvm::FunctionType* signature(llvm::ArrayRef<llvm::Type*> parameters) {
    return llvm::FunctionType::get(builder_.getVoidTy(), parameters, false);
  }
  BasicBlock* new_block(const std::string& name) { return BasicBlock::Create(builder_.getContext(), name, function_); }
  Value* call_record() { return function_->getArg(0); }

  static llvm::LoadInst* load_at(llvm::IRBuilder<>& builder, llvm::Type* type, Value* base, size_t offset_bytes) {
    return builder.CreateLoad(type, builder.CreateConstGEP1_64(builder.getInt8Ty(), base, offset_bytes));
  }

  void emit(const LaneBlock& block) {
    for (const LaneStatement& statement : block)
      std::visit([this](const auto& node) { this->emit(node); }, statement.node);
  }

  void emit(const LaneLet& let) { values_[let.var] = value_of(let.value); }

  void emit(const LaneAssign& assign) {
    Value* value = value_of(assign.value);
    llvm::AllocaInst*& slot = registers_[assign.var];
    if (slot == nullptr) slot = preamble_.CreateAlloca(value->getType());
    builder_.CreateStore(value, slot);
  }

  void emit(const LanePrefetch& prefetch) {
    Value* to_read = builder_.getInt32(0);
    Value* locality = builder_.getInt32(prefetch.skips_first_cache ? 2 : 3);
    Value* is_data = builder_.getInt32(1);
    builder_.CreateIntrinsic(llvm::Intrinsic::prefetch, {pointer()},
                             {address_of(prefetch.buffer, prefetch.offset), to_read, locality, is_data});
  }

  template <typename GpuStatement>
  static void emit(const GpuStatement& /*statement*/) {
    fail_internal("a GPU's statement is in the code for a CPU");
  }

  void emit(const LaneForget& /*forget*/) {
    builder_.CreateFence(llvm::AtomicOrdering::AcquireRelease, llvm::SyncScope::SingleThread);
  }

  void emit(const LaneFail& failure) {
    llvm::CallInst* report = builder_.CreateCall(
        signature({pointer(), builder_.getInt64Ty(), builder_.getInt64Ty()}),
        load_at(builder_, pointer(), call_record(), offsetof(CpuCall, report_index)),
        {call_record(), builder_.getInt64(static_cast<uint64_t>(failure.site)), value_of(failure.value)});
    report->addFnAttr(llvm::Attribute::Cold);
    builder_.CreateBr(exit_);
    builder_.SetInsertPoint(new_block("unreached"));
  }

  void emit(const LaneBranch& branch) {
    emit_branch(value_of(branch.condition), [&] { emit(branch.then_body); }, [&] { emit(branch.else_body); });
  }

  template <typename Then, typename Else>
  void emit_branch(Value* condition, const Then& then_body, const Else& else_body) {
    BasicBlock* then_block = new_block("then");
    BasicBlock* else_block = new_block("else");
    BasicBlock* after = new_block("joined");
    builder_.CreateCondBr(condition, then_block, else_block);
    builder_.SetInsertPoint(then_block);
    then_body();
    builder_.CreateBr(after);
    builder_.SetInsertPoint(else_block);
    else_body();
    builder_.CreateBr(after);
    builder_.SetInsertPoint(after);
  }

  void emit(const LaneLoop& loop) {
    if (loop.parallel) {
      emit_parallel(loop);
      return;
    }
    Value* begin = value_of(loop.begin);
    Value* end = value_of(loop.end);
    BasicBlock* before = builder_.GetInsertBlock();
    BasicBlock* body = new_block("loop");
    BasicBlock* after = new_block("looped");
    builder_.CreateCondBr(builder_.CreateICmpSLT(begin, end), body, after);
    builder_.SetInsertPoint(body);
    llvm::PHINode* index = builder_.CreatePHI(builder_.getInt64Ty(), 2);
    index->addIncoming(begin, before);
    values_[loop.index] = index;
    emit_pause(loop);
    if (const LaneBranch* guard = find_lasting_guard(loop)) {
      for (const LaneStatement& statement : std::span(loop.body).first(loop.body.size() - 1))
        emit(std::get<LaneLet>(statement.node));
      BasicBlock* taken = new_block("taken");
      builder_.CreateCondBr(value_of(guard->condition), taken, after);
      builder_.SetInsertPoint(taken);
      emit(guard->then_body);
    } else {
      emit(loop.body);
    }
    Value* next = builder_.CreateNSWAdd(index, builder_.getInt64(1));
    index->addIncoming(next, builder_.GetInsertBlock());
    builder_.CreateCondBr(builder_.CreateICmpNE(next, end), body, after);
    builder_.SetInsertPoint(after);
  }

  void emit_pause(const LaneLoop& loop) {
    const auto found = pauses_.find(&loop);
    if (found == pauses_.end()) return;
    Value* last = builder_.getInt64(static_cast<uint64_t>(found->second - 1));
    BasicBlock* pause = new_block("pause");
    BasicBlock* after = new_block("resumed");
    builder_.CreateCondBr(builder_.CreateICmpEQ(builder_.CreateAnd(values_.at(loop.index), last), last), pause, after,
                          llvm::MDBuilder(builder_.getContext()).createUnlikelyBranchWeights());
    builder_.SetInsertPoint(pause);
    llvm::CallInst* answer = builder_.CreateCall(
        llvm::FunctionType::get(builder_.getInt64Ty(), {pointer()}, false),
        load_at(preamble_, pointer(), call_record(), offsetof(CpuCall, should_stop)), {call_record()});
    // So that elements stay in registers across it.
    answer->setOnlyAccessesInaccessibleMemory();
    answer->setDoesNotThrow();
    builder_.CreateCondBr(builder_.CreateIsNotNull(answer), exit_, after);
    builder_.SetInsertPoint(after);
  }

  void emit_parallel(const LaneLoop& loop) {
    FunctionEmitter task(memory_, pauses_, cpu_, module_, true);
    task.values_[loop.index] = task.function_->getArg(2);
    task.emit_pause(loop);
    task.emit_body(loop.body);

    // The closure is made once, in the preamble, however often a loop around this one comes here.
    Value* closure = preamble_.CreateAlloca(llvm::ArrayType::get(builder_.getInt64Ty(), task.captures_.size()));
    for (size_t i = 0; i < task.captures_.size(); ++i) {
      builder_.CreateStore(value_of(task.captures_[i]), builder_.CreateConstGEP1_64(builder_.getInt64Ty(), closure, i));
    }
    builder_.CreateCall(signature({pointer(), pointer(), pointer(), builder_.getInt64Ty()}),
                        load_at(builder_, pointer(), call_record(), offsetof(CpuCall, parallel_for)),
                        {call_record(), task.function_, closure, value_of(loop.end)});
    Value* failed = load_at(builder_, builder_.getInt64Ty(), call_record(), offsetof(CpuCall, failed));
    BasicBlock* after = new_block("launched");
    builder_.CreateCondBr(builder_.CreateIsNotNull(failed), exit_, after);
    builder_.SetInsertPoint(after);
  }

  void emit(const LaneWrite& write) {
    Value* value = value_of(write.value);
    if (write.buffer->type == ScalarType::Bool)
      value = builder_.CreateZExt(value, stored_type(write.buffer, write.value.lanes()));
    if (write.offset.lanes() > 1) {
      for (int lane = 0; lane < write.lanes; ++lane)
        store(write.buffer, lane_address(write.buffer, write.offset, lane), slice(value, lane, 1));
      return;
    }
    Value* address = address_of(write.buffer, write.offset);
    if (write.mask) {
      tagged(write.buffer, builder_.CreateMaskedStore(value, address, kAnyAlignment, value_of(write.mask)));
      return;
    }
    const int bytes = write.lanes * bytes_of(write.buffer->type);
    if (write.streams && cpu_.architecture == Architecture::X86 && write.lanes == write.value.lanes() && bytes >= 16) {
      store_streaming(write.buffer, address, value, static_cast<uint64_t>(std::min(bytes, cpu_.vector_bytes)));
      return;
    }
    // A masked store is many times slower than a few narrow ones, but for AVX-512.
    for (int done = 0; done < write.lanes;) {
      const auto count = static_cast<int>(std::bit_floor(static_cast<unsigned>(write.lanes - done)));
      store(write.buffer,
            builder_.CreateConstGEP1_64(stored_type(write.buffer, 1), address, static_cast<uint64_t>(done)),
            count == write.value.lanes() ? value : slice(value, done, count));
      done += count;
    }
  }

  Value* slice(Value* vector, int first, int count) {
    if (count == 1) return builder_.CreateExtractElement(vector, static_cast<uint64_t>(first));
    std::vector<int> picks(static_cast<size_t>(count));
    std::iota(picks.begin(), picks.end(), first);
    return builder_.CreateShuffleVector(vector, picks);
  }

  llvm::StoreInst* store(const Buffer& buffer, Value* address, Value* value) {
    return tagged(buffer, builder_.CreateAlignedStore(value, address, kAnyAlignment));
  }

  void store_streaming(const Buffer& buffer, Value* address, Value* value, uint64_t alignment) {
    Value* misalignment = builder_.CreateAnd(builder_.CreatePtrToInt(address, builder_.getInt64Ty()), alignment - 1);
    const auto stream = [&] {
      llvm::StoreInst* streamed = store(buffer, address, value);
      streamed->setAlignment(llvm::Align(alignment));
      streamed->setMetadata(
          llvm::LLVMContext::MD_nontemporal,
          llvm::MDNode::get(builder_.getContext(), llvm::ConstantAsMetadata::get(builder_.getInt32(1))));
    };
    // Volatile, or LLVM merges the two stores into the plain one.
    emit_branch(builder_.CreateIsNull(misalignment), stream, [&] { store(buffer, address, value)->setVolatile(true); });
    has_streamed_ = true;
  }

  Value* value_of(const Expr& expr) {
    if (expr.op() == Op::Var) return value_of_var(expr);
    if (expr.op() == Op::Read) {
      Value* stored = emit_read(expr);
      return expr.type() == ScalarType::Bool ? builder_.CreateIsNotNull(stored) : stored;
    }
    llvm::SmallVector<Value*, 3> operands;
    for (const Expr& operand : expr->operands) operands.push_back(value_of(operand));
    return emit_arithmetic(builder_, cpu_, expr, {operands.data(), operands.size()});
  }

  Value* value_of_var(const Var& var) {
    if (const auto slot = registers_.find(var); slot != registers_.end()) {
      return builder_.CreateLoad(slot->second->getAllocatedType(), slot->second);
    }
    Value*& value = values_[var];
    if (value == nullptr) {
      ensure(function_->arg_size() > 1 && var.type() == ScalarType::I64, "'" + var->name + "' is out of scope");
      value = load_at(preamble_, builder_.getInt64Ty(), function_->getArg(1), sizeof(int64_t) * captures_.size());
      captures_.push_back(var);
    }
    return value;
  }

  /// A register at a time. When LLVM 19 splits a wider load itself, it may read a part whose mask is all false.
  Value* emit_masked_read(const Buffer& buffer, Value* address, Value* mask, int lanes) {
    const int count = std::min(lanes, cpu_.vector_bytes / bytes_of(buffer->type));
    llvm::Type* type = stored_type(buffer, count);
    llvm::SmallVector<Value*, 4> parts;
    for (int first = 0; first < lanes; first += count) {
      Value* start = builder_.CreateConstGEP1_64(type->getScalarType(), address, static_cast<uint64_t>(first));
      parts.push_back(tagged(buffer, builder_.CreateMaskedLoad(type, start, kAnyAlignment, slice(mask, first, count),
                                                               llvm::Constant::getNullValue(type))));
    }
    return parts.size() == 1 ? parts.front() : llvm::concatenateVectors(builder_, parts);
  }

  Value* emit_read(const Expr& read) {
    const Buffer& buffer = read->buffer;
    llvm::Type* type = stored_type(buffer, read.lanes());
    Value* zeros = llvm::Constant::getNullValue(type);
    Value* mask = read->operands.size() > 1 ? value_of(read[1]) : nullptr;
    if (read[0].lanes() == 1) {
      Value* address = address_of(buffer, read[0]);
      if (mask == nullptr) return tagged(buffer, builder_.CreateAlignedLoad(type, address, kAnyAlignment));
      return emit_masked_read(buffer, address, mask, read.lanes());
    }
    auto* known_mask = llvm::dyn_cast_if_present<llvm::Constant>(mask);
    if (mask != nullptr && known_mask == nullptr) {
      return tagged(
          buffer, builder_.CreateMaskedGather(type, address_of(buffer, value_of(read[0])), kAnyAlignment, mask, zeros));
    }
    // A load for each lane is as fast as a gather instruction, and on some processors much faster.
    Value* result = zeros;
    for (int lane = 0; lane < read.lanes(); ++lane) {
      if (known_mask != nullptr && known_mask->getAggregateElement(static_cast<unsigned>(lane))->isZeroValue())
        continue;
      Value* element = tagged(buffer, builder_.CreateAlignedLoad(type->getScalarType(),
                                                                 lane_address(buffer, read[0], lane), kAnyAlignment));
      result = builder_.CreateInsertElement(result, element, static_cast<uint64_t>(lane));
    }
    return result;
  }

  llvm::Type* stored_type(const Buffer& buffer, int lanes) {
    return register_type(builder_, buffer->type == ScalarType::Bool ? ScalarType::U8 : buffer->type, lanes);
  }

  Value* lane_address(const Buffer& buffer, const Expr& offsets, int lane) {
    if (offsets.op() == Op::Ramp) return address_of(buffer, offsets[0] + offsets[1] * lane);
    return address_of(buffer, slice(value_of(offsets), lane, 1));
  }

  /// The constant part is a step of its own, or LLVM gives each point of a tile its own pointer, and spills them.
  Value* address_of(const Buffer& buffer, const Expr& offset) {
    Expr varying = offset;
    uint64_t displacement = 0;
    while ((varying.op() == Op::Add || varying.op() == Op::Sub) && as_integer(varying[1])) {
      const auto part = static_cast<uint64_t>(*as_integer(varying[1]));
      displacement += varying.op() == Op::Add ? part : -part;
      varying = Expr(varying[0]);
    }
    return builder_.CreateConstGEP1_64(stored_type(buffer, 1), address_of(buffer, value_of(varying)), displacement);
  }

  Value* address_of(const Buffer& buffer, Value* offset) {
    const Placement& placement = memory_.placements.at(buffer);
    Value*& base = bases_[placement];
    if (base == nullptr) base = emit_base(buffer, placement);
    return builder_.CreateGEP(stored_type(buffer, 1), base, offset);
  }

  Value* emit_base(const Buffer& buffer, const Placement& placement) {
    const auto position = static_cast<uint64_t>(placement.position);
    switch (placement.memory) {
      case Memory::Argument:
        return load_at(preamble_, pointer(), load_at(preamble_, pointer(), call_record(), offsetof(CpuCall, data)),
                       sizeof(void*) * position);
      case Memory::SharedScratch:
        return preamble_.CreateConstGEP1_64(
            builder_.getInt8Ty(), load_at(preamble_, pointer(), call_record(), offsetof(CpuCall, scratch)), position);
      case Memory::ThreadScratch:
        return preamble_.CreateConstGEP1_64(builder_.getInt8Ty(), function_->getArg(3), position);
      case Memory::Stack:
        return preamble_.CreateAlloca(
            llvm::ArrayType::get(stored_type(buffer, 1), static_cast<uint64_t>(element_count(buffer))));
    }
    fail_internal("unknown memory");
  }

  /// Tells LLVM that buffers with different placements do not overlap, by giving each a type of its own.
  template <typename Instruction>
  Instruction* tagged(const Buffer& buffer, Instruction* access) {
    const Placement& placement = memory_.placements.at(buffer);
    llvm::MDNode*& tag = tags_[placement];
    if (tag == nullptr) {
      llvm::MDBuilder metadata(builder_.getContext());
      const std::string name =
          std::to_string(static_cast<int>(placement.memory)) + ":" + std::to_string(placement.position);
      llvm::MDNode* type = metadata.createTBAAScalarTypeNode(name, metadata.createTBAARoot("placements"));
      tag = metadata.createTBAAStructTagNode(type, type, 0);
    }
    access->setMetadata(llvm::LLVMContext::MD_tbaa, tag);
    return access;
  }

  const MemoryPlan& memory_;
  const Pauses& pauses_;
  const CpuDescription& cpu_;
  llvm::Module& module_;
  llvm::IRBuilder<> builder_;
  llvm::IRBuilder<> preamble_;
  llvm::Function* function_ = nullptr;
  BasicBlock* exit_ = nullptr;
  bool has_streamed_ = false;

  ExprMap<Value*> values_;
  ExprMap<llvm::AllocaInst*> registers_;
  std::vector<Var> captures_;
  std::map<Placement, Value*> bases_;
  std::map<Placement, llvm::MDNode*> tags_;
};

}  // namespace

void emit_functions(const LaneProgram& program, const CpuDescription& cpu, llvm::Module& module) {
  const Pauses pauses = place_pauses(program.body);
  FunctionEmitter(program.memory, pauses, cpu, module, false).emit_body(program.body);
}

}  // namespace tw
