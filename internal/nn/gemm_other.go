//go:build !amd64 || noasm

package nn

func gemm(c, a, b Matrix, add bool) { gemmPortable(c, a, b, add) }
