; sse2: LLVM used two lanes as one index, and read far off the stack
define void @kernel(ptr noalias %out, ptr noalias %a, ptr noalias %t) {
  %table = load <4 x i32>, ptr %t, align 1
  %x = load <24 x i16>, ptr %a, align 1
  %places = urem <24 x i16> %x, splat (i16 4)
  %first = extractelement <24 x i16> %places, i32 0
  %i = zext i16 %first to i64
  %one = extractelement <4 x i32> %table, i64 %i
  %half = insertelement <24 x i32> poison, i32 %one, i32 0
  %second = extractelement <24 x i16> %places, i32 1
  %j = zext i16 %second to i64
  %other = extractelement <4 x i32> %table, i64 %j
  %both = insertelement <24 x i32> %half, i32 %other, i32 1
  store <24 x i32> %both, ptr %out, align 1
  ret void
}
