; avx512: LLVM cannot scalarize a compress
define void @kernel(ptr %a, ptr %b, ptr %masks, ptr noalias %out) {
  %x = load <1 x i64>, ptr %a, align 1
  %mask = load <1 x i1>, ptr %masks, align 1
  %rest = load <1 x i64>, ptr %b, align 1
  %r = call <1 x i64> @llvm.experimental.vector.compress(<1 x i64> %x, <1 x i1> %mask, <1 x i64> %rest)
  store <1 x i64> %r, ptr %out, align 1
  ret void
}
