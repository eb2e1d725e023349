; The buckets of 100 hashes, in a table whose size is known only at run time.
define void @buckets(ptr noalias %out, ptr noalias readonly %hashes, i32 %size) {
  %nonzero = call i32 @llvm.umax(i32 %size, i32 1)
  %first = insertelement <100 x i32> poison, i32 %nonzero, i32 0
  %sizes = shufflevector <100 x i32> %first, <100 x i32> poison, <100 x i32> zeroinitializer

  %x = load <100 x i32>, ptr %hashes, align 4
  %remainders = urem <100 x i32> %x, %sizes
  store <100 x i32> %remainders, ptr %out, align 4
  ret void
}
