package layer

import "github.com/edged/edged/internal/nn"

// weightSpread is the deviation of fresh weights, as is usual for GANs.
const weightSpread = 0.02

// windows lays a grid of overlapping squares on an image with one pixel of zeros around it.
// With a row for each square, a convolution is one matrix product.
type windows struct {
	image          Shape
	kernel, stride int
	grid           int // squares along a side
	rows           []float32
}

func newWindows(image Shape, kernel, stride int) windows {
	grid := (image.Side+2-kernel)/stride + 1
	return windows{image, kernel, stride, grid, make([]float32, grid*grid*kernel*kernel*image.Channels)}
}

func (w *windows) count() int        { return w.grid * w.grid }
func (w *windows) size() int         { return w.kernel * w.kernel * w.image.Channels }
func (w *windows) matrix() nn.Matrix { return nn.Mat(w.count(), w.size(), w.rows) }

// each pairs every run of a window's row with the part of the image under it.
func (w *windows) each(image []float32, f func(row, image []float32)) {
	side, c := w.image.Side, w.image.Channels
	for gy := range w.grid {
		top := gy*w.stride - 1
		for gx := range w.grid {
			left := gx*w.stride - 1
			from, to := max(left, 0), min(left+w.kernel, side)
			row, n := w.rows[(gy*w.grid+gx)*w.size()+(from-left)*c:], (to-from)*c
			for y := max(top, 0); y < min(top+w.kernel, side); y++ {
				f(row[(y-top)*w.kernel*c:][:n], image[(y*side+from)*c:][:n])
			}
		}
	}
}

// gather fills the rows from image. It never writes to the padding, which therefore stays zero.
func (w *windows) gather(image []float32) {
	w.each(image, func(row, image []float32) { copy(row, image) })
}

// scatter is the adjoint of gather: it sums the rows into image.
func (w *windows) scatter(image []float32) {
	clear(image)
	w.each(image, func(row, image []float32) {
		if len(row) >= 16 {
			Add(image, row)
			return
		}
		for i, v := range row { // too short to repay the call
			image[i] += v
		}
	})
}

type conv struct {
	in, dIn windows
	filters int
	weights *param
	y, dx   []float32
}

// Conv adds a convolution with a padding of one.
func (b *Builder) Conv(filters, kernel, stride int) {
	l := &conv{in: newWindows(b.shape, kernel, stride), dIn: newWindows(b.shape, kernel, stride), filters: filters, dx: b.buffer()}
	b.shape = Shape{l.in.grid, filters}
	l.weights, l.y = b.param(l.in.size()*filters, 0, weightSpread), b.buffer()
	b.layers = append(b.layers, l)
}

func (l *conv) forward(x []float32) []float32 {
	l.in.gather(x)
	nn.Mul(nn.Mat(l.in.count(), l.filters, l.y), l.in.matrix(), nn.Mat(l.in.size(), l.filters, l.weights.value))
	return l.y
}

func (l *conv) backward(dy []float32, learn bool) []float32 {
	d := nn.Mat(l.in.count(), l.filters, dy)
	if learn {
		nn.MulAdd(nn.Mat(l.in.size(), l.filters, l.weights.grad), l.in.matrix().T(), d)
	}
	nn.Mul(l.dIn.matrix(), d, nn.Mat(l.in.size(), l.filters, l.weights.value).T())
	l.dIn.scatter(l.dx)
	return l.dx
}

type transposedConv struct {
	out, dOut windows
	inputs    int
	weights   *param
	x, y, dx  []float32
}

// TransposedConv adds the adjoint of a [Builder.Conv]. With a stride of one it is an
// ordinary convolution with the kernel flipped, and faster when there are few filters.
func (b *Builder) TransposedConv(filters, kernel, stride int) {
	l := &transposedConv{inputs: b.shape.Channels, dx: b.buffer()}
	b.shape = Shape{(b.shape.Side-1)*stride + kernel - 2, filters}
	l.out, l.dOut = newWindows(b.shape, kernel, stride), newWindows(b.shape, kernel, stride)
	l.weights, l.y = b.param(l.inputs*l.out.size(), 0, weightSpread), b.buffer()
	b.layers = append(b.layers, l)
}

func (l *transposedConv) forward(x []float32) []float32 {
	l.x = x
	nn.Mul(l.out.matrix(), nn.Mat(l.out.count(), l.inputs, x), nn.Mat(l.inputs, l.out.size(), l.weights.value))
	l.out.scatter(l.y)
	return l.y
}

func (l *transposedConv) backward(dy []float32, learn bool) []float32 {
	l.dOut.gather(dy)
	if learn {
		nn.MulAdd(nn.Mat(l.inputs, l.out.size(), l.weights.grad), nn.Mat(l.out.count(), l.inputs, l.x).T(), l.dOut.matrix())
	}
	nn.Mul(nn.Mat(l.out.count(), l.inputs, l.dx), l.dOut.matrix(), nn.Mat(l.inputs, l.out.size(), l.weights.value).T())
	return l.dx
}
