#include "codegen/cpu/llvm_arithmetic.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <cmath>

namespace tw {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

/// The constant that is in every lane, if there is one.
std::optional<Scalar> splat_of(const Expr& expr) {
  const Expr& scalar = expr.op() == Op::Broadcast ? expr[0] : expr;
  return scalar.op() == Op::Const ? std::optional(scalar->value) : std::nullopt;
}

class Arithmetic {
 public:
  Arithmetic(llvm::IRBuilderBase& builder, const CpuDescription& cpu, const Expr& expr,
             std::span<Value* const> operands)
      : builder_(builder), cpu_(cpu), expr_(expr), operands_(operands) {}

  Value* emit() {
    switch (expr_.op()) {
      case Op::Const: return emit_constant();
      case Op::Cast: return is_float(expr_[0].type()) ? cast_float() : cast_integer();
      case Op::Bitcast: return builder_.CreateBitCast(a(), result_type());
      case Op::Select: return builder_.CreateSelect(a(), b(), operands_[2]);
      case Op::Broadcast: return builder_.CreateVectorSplat(lanes(), a());
      case Op::Ramp: return emit_ramp();
      case Op::Shuffle: return emit_shuffle();
      case Op::Any: return any(a());
      default: return is_float(expr_[0].type()) ? emit_float() : emit_integer();
    }
  }

 private:
  [[nodiscard]] Value* a() const { return operands_[0]; }
  [[nodiscard]] Value* b() const { return operands_[1]; }
  [[nodiscard]] unsigned lanes() const { return static_cast<unsigned>(expr_.lanes()); }
  [[nodiscard]] llvm::Type* type_of(ScalarType type) const { return register_type(builder_, type, expr_.lanes()); }
  [[nodiscard]] llvm::Type* result_type() const { return type_of(expr_.type()); }
  [[nodiscard]] Value* whole(int64_t value) const {
    return llvm::ConstantInt::get(result_type(), static_cast<uint64_t>(value), true);
  }
  [[nodiscard]] Value* real(double value) const { return llvm::ConstantFP::get(a()->getType(), value); }
  Value* any(Value* mask) { return mask->getType()->isVectorTy() ? builder_.CreateOrReduce(mask) : mask; }

  Value* emit_constant() {
    if (is_half(expr_.type())) return whole(round_to_half(expr_.type(), expr_->value.real()));
    return is_float(expr_.type()) ? llvm::ConstantFP::get(result_type(), expr_->value.real())
                                  : whole(expr_->value.integer);
  }

  Value* emit_ramp() {
    llvm::SmallVector<llvm::Constant*, 16> steps;
    for (uint64_t lane = 0; lane < lanes(); ++lane) {
      steps.push_back(llvm::ConstantInt::get(a()->getType(), lane * static_cast<uint64_t>(expr_[1]->value.integer)));
    }
    return builder_.CreateAdd(builder_.CreateVectorSplat(lanes(), a()), llvm::ConstantVector::get(steps));
  }

  Value* emit_shuffle() {
    if (lanes() == 1) return builder_.CreateExtractElement(a(), static_cast<uint64_t>(expr_->picks[0]));
    return builder_.CreateShuffleVector(a(), operands_.back(), expr_->picks);
  }

  Value* cast_integer() {
    const bool has_sign = is_signed(expr_[0].type());
    if (expr_.type() == ScalarType::Bool) return builder_.CreateIsNotNull(a());
    if (!is_float(expr_.type())) return builder_.CreateIntCast(a(), result_type(), has_sign);
    ensure(!is_half(expr_.type()), "a cast to a half was not expanded");
    if (!has_sign) return builder_.CreateUIToFP(a(), result_type());
    const auto convert = [&](Value* value) { return builder_.CreateSIToFP(value, result_type()); };
    if (!converts_by_lanes(expr_[0].type())) return convert(a());
    Value* narrow = builder_.CreateTrunc(a(), type_of(ScalarType::I32));
    Value* is_wide = builder_.CreateICmpNE(builder_.CreateSExt(narrow, a()->getType()), a());
    return unless_any(is_wide, convert(narrow), [&] { return convert(a()); });
  }

  /// Before AVX-512, x86 converts vectors of 32-bit integers alone. Python's are 64 bits wide, and mostly small.
  [[nodiscard]] bool converts_by_lanes(ScalarType integer) const {
    return integer == ScalarType::I64 && lanes() > 1 && cpu_.architecture == Architecture::X86 && !cpu_.has("avx512dq");
  }

  /// `usual`, but for a vector with an exception in any lane.
  template <typename Rare>
  Value* unless_any(Value* exceptions, Value* usual, const Rare& rare) {
    Value* is_rare = any(exceptions);
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    auto* detour = llvm::BasicBlock::Create(builder_.getContext(), "rare", before->getParent());
    auto* after = llvm::BasicBlock::Create(builder_.getContext(), "converted", before->getParent());
    builder_.CreateCondBr(is_rare, detour, after, llvm::MDBuilder(builder_.getContext()).createUnlikelyBranchWeights());
    builder_.SetInsertPoint(detour);
    Value* other = rare();
    // Without a side effect, LLVM would compute both and choose.
    builder_.CreateIntrinsic(intrinsic::sideeffect, {}, {});
    builder_.CreateBr(after);
    builder_.SetInsertPoint(after);
    llvm::PHINode* result = builder_.CreatePHI(result_type(), 2);
    result->addIncoming(usual, before);
    result->addIncoming(other, detour);
    return result;
  }

  Value* cast_float() {
    const ScalarType from = expr_[0].type();
    const ScalarType to = expr_.type();
    if (is_half(from) || is_half(to)) {
      ensure(std::min(from, to) == ScalarType::F16 && std::max(from, to) == ScalarType::F32,
             "a half cast was not expanded");
      llvm::Type* half = result_type()->getWithNewType(builder_.getHalfTy());
      return is_half(from) ? builder_.CreateFPExt(builder_.CreateBitCast(a(), half), result_type())
                           : builder_.CreateBitCast(builder_.CreateFPTrunc(a(), half), result_type());
    }
    if (is_float(to)) return builder_.CreateFPCast(a(), result_type());
    if (to == ScalarType::Bool) return builder_.CreateFCmpUNE(a(), real(0));
    if (!converts_by_lanes(to)) return saturate();
    Value* is_wide = builder_.CreateFCmpUGE(builder_.CreateUnaryIntrinsic(intrinsic::fabs, a()), real(0x1p31));
    Value* narrow = builder_.CreateFPToSI(a(), type_of(ScalarType::I32));
    return unless_any(is_wide, builder_.CreateSExt(narrow, result_type()), [&] { return saturate(); });
  }

  Value* saturate() {
    const ScalarType to = expr_.type();
    // LLVM's saturating conversion goes a lane at a time on x86.
    Value* value = is_signed(to) || bytes_of(to) < 4
                       ? builder_.CreateFPToSI(a(), type_of(integer_type(std::max(bytes_of(to), 4), true)))
                       : builder_.CreateFPToUI(a(), result_type());
    const int64_t lowest = identity_of(ReduceKind::Max, to).integer;
    const double beyond = std::ldexp(1.0, bits_of(to) - (is_signed(to) ? 1 : 0));
    value =
        builder_.CreateSelect(builder_.CreateFCmpUNO(a(), a()), whole(0), builder_.CreateTrunc(value, result_type()));
    value = builder_.CreateSelect(builder_.CreateFCmpOLE(a(), real(static_cast<double>(lowest))), whole(lowest), value);
    return builder_.CreateSelect(builder_.CreateFCmpOGE(a(), real(beyond)),
                                 whole(identity_of(ReduceKind::Min, to).integer), value);
  }

  Value* call_intrinsic(intrinsic::ID id) {
    return builder_.CreateIntrinsic(id, {a()->getType()}, llvm::ArrayRef(operands_.data(), operands_.size()));
  }

  Value* emit_float() {
    switch (expr_.op()) {
      case Op::Neg: return builder_.CreateFNeg(a());
      case Op::Abs: return call_intrinsic(intrinsic::fabs);
      case Op::Floor: return call_intrinsic(intrinsic::floor);
      case Op::Ceil: return call_intrinsic(intrinsic::ceil);
      case Op::Round: return call_intrinsic(intrinsic::nearbyint);
      case Op::Sqrt: return call_intrinsic(intrinsic::sqrt);
      case Op::IsNan: return builder_.CreateFCmpUNO(a(), a());
      case Op::IsInf: return builder_.CreateFCmpOEQ(call_intrinsic(intrinsic::fabs), real(HUGE_VAL));
      case Op::Add: return builder_.CreateFAdd(a(), b());
      case Op::Sub: return builder_.CreateFSub(a(), b());
      case Op::Mul: return builder_.CreateFMul(a(), b());
      case Op::Div: return builder_.CreateFDiv(a(), b());
      case Op::Min:
      case Op::Max: return emit_extreme(expr_.op() == Op::Min);
      case Op::Lt: return builder_.CreateFCmpOLT(a(), b());
      case Op::Le: return builder_.CreateFCmpOLE(a(), b());
      case Op::Eq: return builder_.CreateFCmpOEQ(a(), b());
      case Op::Ne: return builder_.CreateFCmpUNE(a(), b());
      case Op::MulAdd: return call_intrinsic(intrinsic::fmuladd);
      case Op::Fma: return call_intrinsic(intrinsic::fma);
      case Op::Mod: return call_library("fmod");
      case Op::Pow: return call_library("pow");
      case Op::Rsqrt:
      case Op::Sigmoid:
      case Op::FloorDiv: fail_internal("a function that the C library lacks was not expanded");
      default: return call_library(std::string(name_of(expr_.op())));
    }
  }

  /// x86's own minimum and maximum give their second operand for a NaN or two zeros, and LLVM mends that slowly.
  Value* emit_extreme(bool is_min) {
    if (cpu_.architecture != Architecture::X86) return call_intrinsic(is_min ? intrinsic::minimum : intrinsic::maximum);
    const auto native = [&](Value* first, Value* second) {
      return builder_.CreateSelect(
          is_min ? builder_.CreateFCmpOLT(first, second) : builder_.CreateFCmpOGT(first, second), first, second);
    };
    for (size_t side = 0; side < 2; ++side) {
      const std::optional<Scalar> bound = splat_of(expr_[side]);
      if (!bound || std::isnan(bound->real())) continue;
      Value* limit = operands_[side];
      Value* other = operands_[1 - side];
      if (bound->real() != 0 || std::signbit(bound->real()) != is_min) return native(limit, other);
      return builder_.CreateSelect(is_min ? builder_.CreateFCmpOLE(limit, other) : builder_.CreateFCmpOGE(limit, other),
                                   limit, other);
    }
    llvm::Type* bits = type_of(integer_type(bytes_of(expr_.type()), true));
    Value* one_way = builder_.CreateBitCast(native(a(), b()), bits);
    Value* other_way = builder_.CreateBitCast(native(b(), a()), bits);
    Value* result = is_min ? builder_.CreateOr(one_way, other_way)
                           : builder_.CreateOr(builder_.CreateAnd(one_way, other_way),
                                               builder_.CreateSExt(builder_.CreateFCmpUNO(a(), b()), bits));
    return builder_.CreateBitCast(result, result_type());
  }

  Value* call_library(const std::string& name) {
    llvm::Type* scalar = result_type()->getScalarType();
    const std::vector<llvm::Type*> parameters(operands_.size(), scalar);
    const llvm::FunctionCallee function = builder_.GetInsertBlock()->getModule()->getOrInsertFunction(
        expr_.type() == ScalarType::F32 ? name + "f" : name, llvm::FunctionType::get(scalar, parameters, false));
    return lane_by_lane(operands_,
                        [&](const std::vector<Value*>& scalars) { return builder_.CreateCall(function, scalars); });
  }

  template <typename Operation>
  Value* lane_by_lane(std::span<Value* const> vectors, const Operation& operation) {
    Value* result = llvm::PoisonValue::get(result_type());
    for (uint64_t lane = 0; lane < lanes(); ++lane) {
      std::vector<Value*> scalars;
      for (Value* vector : vectors)
        scalars.push_back(lanes() == 1 ? vector : builder_.CreateExtractElement(vector, lane));
      result = lanes() == 1 ? operation(scalars) : builder_.CreateInsertElement(result, operation(scalars), lane);
    }
    return result;
  }

  /// No target divides vectors. LLVM 19 would also take a zero in a lane that a select discards for a division by zero.
  Value* divide(llvm::Instruction::BinaryOps opcode, Value* divisor) {
    if (llvm::isa<llvm::Constant>(divisor)) return builder_.CreateBinOp(opcode, a(), divisor);
    return lane_by_lane(std::array{a(), divisor}, [&](const std::vector<Value*>& scalars) {
      return builder_.CreateBinOp(opcode, scalars[0], scalars[1]);
    });
  }

  Value* emit_integer() {
    const bool has_sign = is_signed(expr_[0].type());
    switch (expr_.op()) {
      case Op::Neg: return builder_.CreateNeg(a());
      case Op::Not: return builder_.CreateNot(a());
      case Op::Abs: return has_sign ? builder_.CreateBinaryIntrinsic(intrinsic::abs, a(), builder_.getFalse()) : a();
      case Op::Add: return builder_.CreateAdd(a(), b());
      case Op::Sub: return builder_.CreateSub(a(), b());
      case Op::Mul: return builder_.CreateMul(a(), b());
      case Op::MulAdd: return builder_.CreateAdd(builder_.CreateMul(a(), b()), operands_[2]);
      case Op::FloorDiv:
      case Op::Mod: return emit_division(expr_.op() == Op::Mod);
      case Op::Pow: return emit_power();
      case Op::Min: return call_intrinsic(has_sign ? intrinsic::smin : intrinsic::umin);
      case Op::Max: return call_intrinsic(has_sign ? intrinsic::smax : intrinsic::umax);
      case Op::Shl:
      case Op::Shr: return emit_shift();
      case Op::And: return builder_.CreateAnd(a(), b());
      case Op::Or: return builder_.CreateOr(a(), b());
      case Op::Xor: return builder_.CreateXor(a(), b());
      case Op::Lt: return has_sign ? builder_.CreateICmpSLT(a(), b()) : builder_.CreateICmpULT(a(), b());
      case Op::Le: return has_sign ? builder_.CreateICmpSLE(a(), b()) : builder_.CreateICmpULE(a(), b());
      case Op::Eq: return builder_.CreateICmpEQ(a(), b());
      case Op::Ne: return builder_.CreateICmpNE(a(), b());
      case Op::DotPairs: return emit_dot_pairs();
      default: fail_internal("not an operation on integers");
    }
  }

  Value* emit_division(bool remainder) {
    const bool has_sign = is_signed(expr_.type());
    const int64_t known = splat_of(expr_[1]).value_or(Scalar{}).integer;
    if (known > 0 && (!has_sign || expr_[0]->range.lowest >= 0)) {
      return remainder ? builder_.CreateURem(a(), b()) : builder_.CreateUDiv(a(), b());
    }
    if (known > 0 && std::has_single_bit(static_cast<uint64_t>(known))) {
      return remainder ? builder_.CreateAnd(a(), whole(known - 1))
                       : builder_.CreateAShr(a(), whole(std::countr_zero(static_cast<uint64_t>(known))));
    }
    // The hardware traps on a divisor of 0, and on the lowest value over -1. Both divide by 1 instead.
    Value* by_zero = builder_.CreateIsNull(b());
    Value* negates = has_sign ? builder_.CreateICmpEQ(b(), whole(-1)) : by_zero;
    Value* divisor = builder_.CreateSelect(builder_.CreateOr(by_zero, negates), whole(1), b());
    if (!has_sign) {
      return remainder ? divide(llvm::Instruction::URem, divisor)
                       : builder_.CreateSelect(by_zero, whole(0), divide(llvm::Instruction::UDiv, divisor));
    }
    Value* rest = divide(llvm::Instruction::SRem, divisor);
    Value* rounded_up =
        builder_.CreateAnd(builder_.CreateIsNotNull(rest), builder_.CreateIsNeg(builder_.CreateXor(rest, divisor)));
    if (remainder) return builder_.CreateAdd(rest, builder_.CreateSelect(rounded_up, divisor, whole(0)));
    Value* quotient =
        builder_.CreateAdd(divide(llvm::Instruction::SDiv, divisor), builder_.CreateSExt(rounded_up, result_type()));
    return builder_.CreateSelect(by_zero, whole(0), builder_.CreateSelect(negates, builder_.CreateNeg(a()), quotient));
  }

  Value* emit_shift() {
    Value* widest = whole(bits_of(expr_.type()) - 1);
    Value* in_range = builder_.CreateICmpULE(b(), widest);
    if (expr_.op() == Op::Shr && is_signed(expr_.type()))
      return builder_.CreateAShr(a(), builder_.CreateSelect(in_range, b(), widest));
    return builder_.CreateSelect(
        in_range, expr_.op() == Op::Shl ? builder_.CreateShl(a(), b()) : builder_.CreateLShr(a(), b()), whole(0));
  }

  /// Squares and multiplies until every lane's exponent is used up.
  Value* emit_power() {
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    auto* loop = llvm::BasicBlock::Create(builder_.getContext(), "power", before->getParent());
    auto* after = llvm::BasicBlock::Create(builder_.getContext(), "powered", before->getParent());
    builder_.CreateBr(loop);
    builder_.SetInsertPoint(loop);
    const auto carried = [&](Value* initial) {
      llvm::PHINode* phi = builder_.CreatePHI(result_type(), 2);
      phi->addIncoming(initial, before);
      return phi;
    };
    llvm::PHINode* product = carried(whole(1));
    llvm::PHINode* base = carried(a());
    llvm::PHINode* exponent = carried(b());
    Value* is_odd = builder_.CreateIsNotNull(builder_.CreateAnd(exponent, whole(1)));
    Value* result = builder_.CreateSelect(is_odd, builder_.CreateMul(product, base), product);
    Value* rest = builder_.CreateLShr(exponent, whole(1));
    product->addIncoming(result, loop);
    base->addIncoming(builder_.CreateMul(base, base), loop);
    exponent->addIncoming(rest, loop);
    builder_.CreateCondBr(any(builder_.CreateIsNotNull(rest)), loop, after);
    builder_.SetInsertPoint(after);
    if (!is_signed(expr_.type())) return result;
    Value* is_unit = builder_.CreateOr(builder_.CreateICmpEQ(a(), whole(1)), builder_.CreateICmpEQ(a(), whole(-1)));
    return builder_.CreateSelect(builder_.CreateOr(is_unit, builder_.CreateIsNotNeg(b())), result, whole(0));
  }

  Value* emit_dot_pairs() {
    const int bytes = 4 * expr_.lanes();
    if (cpu_.architecture == Architecture::X86 &&
        (bytes == 16 || (bytes == 32 && cpu_.has("avx2")) || (bytes == 64 && cpu_.has("avx512bw")))) {
      constexpr std::array<intrinsic::ID, 3> kByWidth = {intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd,
                                                         intrinsic::x86_avx512_pmaddw_d_512};
      llvm::Type* halves = llvm::FixedVectorType::get(builder_.getInt16Ty(), 2 * lanes());
      return builder_.CreateIntrinsic(kByWidth.at(static_cast<size_t>(bytes / 32)), {},
                                      {builder_.CreateBitCast(a(), halves), builder_.CreateBitCast(b(), halves)});
    }
    const auto high = [&](Value* pairs) { return builder_.CreateAShr(pairs, 16); };
    const auto low = [&](Value* pairs) { return high(builder_.CreateShl(pairs, 16)); };
    Value* lows = builder_.CreateMul(low(a()), low(b()));
    return builder_.CreateAdd(lows, builder_.CreateMul(high(a()), high(b())));
  }

  llvm::IRBuilderBase& builder_;
  const CpuDescription& cpu_;
  const Expr& expr_;
  std::span<Value* const> operands_;
};

}  // namespace

llvm::Type* register_type(llvm::IRBuilderBase& builder, ScalarType type, int lanes) {
  llvm::Type* scalar = builder.getIntNTy(type == ScalarType::Bool ? 1 : static_cast<unsigned>(bits_of(type)));
  if (type == ScalarType::F32) scalar = builder.getFloatTy();
  if (type == ScalarType::F64) scalar = builder.getDoubleTy();
  return lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, static_cast<unsigned>(lanes));
}

Value* emit_arithmetic(llvm::IRBuilderBase& builder, const CpuDescription& cpu, const Expr& expr,
                       std::span<Value* const> operands) {
  return Arithmetic(builder, cpu, expr, operands).emit();
}

}  // namespace tw
