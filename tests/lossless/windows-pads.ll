target triple = "x86_64-pc-windows-msvc"
@"??_R0H@8" = external global i8
declare i32 @__CxxFrameHandler3(...)
declare void @may_throw()

define void @f(ptr %p) personality ptr @__CxxFrameHandler3 {
entry:
  %slot = alloca i32
  %x = load <12 x i32>, ptr %p
  invoke void @may_throw() to label %again unwind label %dispatch
again:
  %y = mul <12 x i32> %x, %x
  invoke void @may_throw() to label %done unwind label %dispatch
dispatch:
  %seen = phi <12 x i32> [ %x, %entry ], [ %y, %again ]
  %switch = catchswitch within none [label %catch, label %all] unwind label %cleanup
catch:
  %pad = catchpad within %switch [ptr @"??_R0H@8", i32 0, ptr %slot]
  %q = udiv <12 x i32> %seen, splat (i32 7)
  %least = call <12 x i32> @llvm.umin.v12i32(<12 x i32> %q, <12 x i32> %x)
  store <12 x i32> %least, ptr %p
  invoke void @may_throw() [ "funclet"(token %pad) ] to label %leave unwind label %inner
inner:
  %nested = cleanuppad within %pad []
  cleanupret from %nested unwind label %cleanup
leave:
  catchret from %pad to label %done
all:
  %any = catchpad within %switch [ptr null, i32 64, ptr null]
  catchret from %any to label %done
cleanup:
  %last = cleanuppad within none []
  store <12 x i32> %x, ptr %p
  cleanupret from %last unwind to caller
done:
  ret void
}
