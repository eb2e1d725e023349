; sse4: LLVM crashes on the scalar form
define void @kernel(ptr noalias %arg83, ptr noalias %in74) {
  %v74 = load <2 x i130>, ptr %in74, align 1
  %v80 = call <2 x i130> @llvm.fshl(<2 x i130> %v74, <2 x i130> %v74, <2 x i130> %v74)
  store <2 x i130> %v80, ptr %arg83, align 1
  ret void
}
