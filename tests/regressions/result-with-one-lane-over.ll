; generic128: joining the last lane for the ABI made a vector of no lanes
define <9 x float> @kernel(ptr %a) {
  %x = load <9 x float>, ptr %a, align 1
  %y = fneg <9 x float> %x
  ret <9 x float> %y
}
