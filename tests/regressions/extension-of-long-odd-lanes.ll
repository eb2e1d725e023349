; hvx: only the low word was kept
define void @kernel(ptr noalias %a, ptr noalias %out) {
  %x = load <2 x i61>, ptr %a, align 1
  %s = call <2 x i61> @llvm.ushl.sat(<2 x i61> %x, <2 x i61> splat (i61 23))
  %r = sext <2 x i61> %s to <2 x i64>
  store <2 x i64> %r, ptr %out, align 1
  ret void
}
