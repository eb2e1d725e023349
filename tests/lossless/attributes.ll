target triple = "x86_64-unknown-linux-gnu"
%pair = type { i32, ptr }
%"odd name" = type <{ i8, %pair }>
$f = comdat any
@g = thread_local global i32 0, section "data #1", align 16
@alias = alias void (ptr), ptr @variadic
declare void @sink(...)
declare ptr @source(ptr)
declare token @llvm.experimental.convergence.anchor()

define linkonce_odr hidden fastcc noundef range(i32 -3, 9) i32 @f(ptr noalias nonnull align 32 dereferenceable(48) captures(none) initializes((0, 4), (8, 12)) %p, ptr byval(%"odd name") align 8 %s, float nofpclass(nan inf) %f, i8 signext "key"="value %p" %c) local_unnamed_addr #0 section "text (x)" comdat align 64 gc "shadow-stack" prefix <2 x i32> <i32 1, i32 2> prologue { i8, ptr } { i8 -112, ptr @g } !custom !0 {
  %x = load <12 x float>, ptr %p, align 32, !custom !0
  %y = fadd nnan contract <12 x float> %x, %x, !fpmath !1
  store <12 x float> %y, ptr %p, align 32
  %q = notail call noalias align 8 dereferenceable_or_null(4) ptr @source(ptr nonnull %p) #1 [ "deopt"(i32 1, ptr %s, float %f), "my tag"() ], !heapallocsite !{}
  call void @llvm.assume(i1 true) [ "align"(ptr %q, i64 16), "nonnull"(ptr %p) ]
  call void (...) @sink(ptr byval(%pair) align 8 %s, %pair { i32 1, ptr @g }, [2 x i8] c"%p", x86_fp80 0xK3FFF8000000000000000, i64 ptrtoint (ptr getelementptr inbounds nuw (i8, ptr @source, i64 4) to i64), ptr dso_local_equivalent @source, ptr no_cfi @source, half 0xH7E01, double -0.0, i128 -1)
  %old = atomicrmw volatile fmax ptr %q, float %f syncscope("agent one") acq_rel, align 4
  %swap = cmpxchg weak ptr %q, i8 %c, i8 0 seq_cst monotonic, align 1
  %won = extractvalue { i8, i1 } %swap, 1
  fence syncscope("singlethread") release
  %a = load atomic volatile i32, ptr %q syncscope("x") acquire, align 4, !range !2
  store atomic i32 %a, ptr %q unordered, align 4
  %room = alloca %pair, i32 %a, align 16
  %field = getelementptr inbounds nuw %pair, ptr %room, i64 0, i32 1
  %next = va_arg ptr %field, i32
  %same = icmp samesign ult i32 %next, %a
  %bits = or disjoint i32 %next, %a
  %short = trunc nuw nsw i32 %bits to i16
  %long = zext nneg i16 %short to i32
  %address = ptrtoaddr ptr %q to i64
  %far = addrspacecast ptr %q to ptr addrspace(270)
  call void (...) @sink(i1 %same, i1 %won, float %old, i64 %address, ptr addrspace(270) %far)
  ret i32 %long
}

define void @variadic(ptr %p, ...) {
  %x = load <vscale x 4 x i32>, ptr %p
  %y = shufflevector <vscale x 4 x i32> %x, <vscale x 4 x i32> poison, <vscale x 4 x i32> zeroinitializer
  %z = add <vscale x 4 x i32> %y, splat (i32 1)
  store <vscale x 4 x i32> %z, ptr %p
  store <12 x i32> zeroinitializer, ptr %p
  musttail call void (ptr, ...) @variadic(ptr %p, ...)
  ret void
}

define void @convergent(ptr %p) convergent {
  %t = call token @llvm.experimental.convergence.anchor()
  store <12 x i32> zeroinitializer, ptr %p
  call void %p() convergent [ "convergencectrl"(token %t) ]
  ret void
}

attributes #0 = { nounwind memory(readwrite, inaccessiblemem: read) uwtable(sync) "frame-pointer"="all" "brace}"="#0" }
attributes #1 = { nobuiltin "call"="site" }
!0 = !{!"text, with %p and <12 x float>", i32 7}
!1 = !{float 2.5}
!2 = !{i32 0, i32 9}
