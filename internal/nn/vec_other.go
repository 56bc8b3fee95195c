//go:build (!amd64 && !arm64 && !arm.6) || noasm

package nn

var (
	dense    = denseTwin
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
