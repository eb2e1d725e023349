target triple = "x86_64-unknown-linux-gnu"
@table = constant [2 x ptr] [ptr blockaddress(@computed, %3), ptr blockaddress(@computed, %"two words")]

define void @computed(ptr %p, ptr %where) {
  %1 = load <12 x i32>, ptr %p
  %2 = add <12 x i32> %1, %1
  store ptr blockaddress(@computed, %3), ptr %p
  indirectbr ptr %where, [label %3, label %"two words"]
3:
  store <12 x i32> %2, ptr %p
  ret void
"two words":
  store <12 x i32> %1, ptr %p
  ret void
}

define i32 @asm_goto(ptr %p, i32 %n) {
  %x = load <12 x i32>, ptr %p
  %r = callbr i32 asm sideeffect "# %x, \22label %a\22 ${2:l}", "=r,r,!i"(i32 %n)
          to label %straight [label %jumped]
straight:
  store <12 x i32> %x, ptr %p
  ret i32 %r
jumped:
  %y = phi <12 x i32> [ %x, %0 ]
  %first = extractelement <12 x i32> %y, i32 11
  ret i32 %first
}
