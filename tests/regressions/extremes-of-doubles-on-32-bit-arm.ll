; arm32: LLVM cannot expand the scalar forms
define void @kernel(ptr noalias %out, ptr %a, ptr %b) {
  %x = load <8 x double>, ptr %a
  %y = load <8 x double>, ptr %b
  %least = call <8 x double> @llvm.minimum(<8 x double> %x, <8 x double> %y)
  %negated = fneg <8 x double> %x
  %most = call <8 x double> @llvm.maximumnum(<8 x double> %negated, <8 x double> %x)
  %number = call <8 x double> @llvm.minimumnum(<8 x double> %x, <8 x double> %y)
  store <8 x double> %least, ptr %out
  %second = getelementptr <8 x double>, ptr %out, i32 1
  store <8 x double> %most, ptr %second
  %third = getelementptr <8 x double>, ptr %out, i32 2
  store <8 x double> %number, ptr %third
  ret void
}
