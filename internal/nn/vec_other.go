//go:build (!amd64 && !arm64 && !arm.6) || noasm

package nn

func dense(dst, src []Vec, weights []int16, bias []int32, in, shift int, floor int16, _ int) {
	denseTwin(dst, src, weights, bias, in, shift, floor)
}

var (
	blend    = blendTwin
	features = featuresTwin
	dot      = dotTwin
	head     = headTwin

	ransDecode = ransDecodeTwin

	differences = differencesTwin
	logs        = logsTwin
	weigh       = weighTwin
	clamp       = clampTwin
	descend     = descendTwin
	gate        = gateTwin
	outer       = outerTwin
)
