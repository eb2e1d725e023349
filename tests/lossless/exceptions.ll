target triple = "x86_64-unknown-linux-gnu"
@type = external constant ptr
declare i32 @__gxx_personality_v0(...)
declare <12 x i32> @may_throw(<12 x i32>, ptr)

define void @f(ptr %p, i32 %k) personality ptr @__gxx_personality_v0 {
  %x = load <12 x i32>, ptr %p
  %y = invoke <12 x i32> @may_throw(<12 x i32> %x, ptr noundef align 4 %p) cold
          to label %returned unwind label %thrown
returned:
  %z = phi <12 x i32> [ %y, %0 ]
  %sum = add <12 x i32> %z, %x
  store <12 x i32> %sum, ptr %p
  switch i32 %k, label %done [
    i32 1, label %done
    i32 -7, label %never
  ]
thrown:
  %caught = landingpad { ptr, i32 }
          cleanup
          catch ptr @type
          filter [1 x ptr] [ptr @type]
          filter [0 x ptr] zeroinitializer
  store <12 x i32> %x, ptr %p
  resume { ptr, i32 } %caught
never:
  unreachable
done:
  ret void
}
