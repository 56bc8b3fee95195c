package measure

import (
	"bytes"
	"fmt"
	"image"
	_ "image/jpeg"
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"gonum.org/v1/gonum/stat"
)

func near(t *testing.T, name string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s = %v, want %v", name, got, want)
	}
}

func noise(seed byte, width, height, channels int) *Image {
	m := NewImage(width, height, channels)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(m.Pix)
	return m
}

func TestSmallCasesWorkedOnPaper(t *testing.T) {
	a, b := []uint8{0, 0, 255, 255}, []uint8{0, 255, 255, 255}
	near(t, "PSNR", PSNR(a, b), 6.0206, 1e-4)
	near(t, "bit error rate", BitErrorRate(a, b), 0.25, 0)
	near(t, "entropy", Entropy(b), 0.811278, 1e-6)
	near(t, "chi-squared", ChiSquared(a), 508, 1e-9)
	near(t, "correlation", Correlation(a, b), 1/math.Sqrt(3), 1e-12)
	if d := Differ(a, []uint8{51, 0, 255, 204}); d != (Difference{50, 10}) {
		t.Errorf("Differ = %v", d)
	}
	x, y := Neighbours(&Image{3, 2, 1, []uint8{1, 2, 3, 4, 5, 6}}, image.Pt(1, 1))
	if !bytes.Equal(x, []uint8{1, 2}) || !bytes.Equal(y, []uint8{5, 6}) {
		t.Errorf("diagonal neighbours = %v and %v", x, y)
	}
}

func TestIdealsDescribeRandomBytes(t *testing.T) {
	const trials, side = 1000, 64
	var entropies []float64
	var npcr, uaci, chi float64
	r, critical := rand.NewChaCha8([32]byte{}), CriticalValues(side*side, 0.1)
	a, b := make([]uint8, side*side), make([]uint8, side*side)
	for range trials {
		_, _ = r.Read(a)
		_, _ = r.Read(b)
		entropies = append(entropies, Entropy(a))
		d := Differ(a, b)
		if d.NPCR < critical.MinNPCR {
			npcr++
		}
		if !critical.Admits(Difference{100, d.UACI}) {
			uaci++
		}
		if ChiSquared(a) > ChiSquaredLimit(0.1) {
			chi++
		}
	}
	mean, deviation := IdealEntropy(side * side)
	near(t, "mean entropy", stat.Mean(entropies, nil), mean, deviation/4)
	near(t, "deviation of entropy", stat.StdDev(entropies, nil), deviation, deviation/10)
	for name, failures := range map[string]float64{"NPCR": npcr, "UACI": uaci, "chi-squared": chi} {
		near(t, "share failing "+name, failures/trials, 0.1, 0.03)
	}
}

func TestImageSurvivesPNG(t *testing.T) {
	for _, channels := range []int{1, 3, 4} {
		m := noise(1, 5, 3, channels)
		got := load(t, save(t, m))
		if got.Channels != channels || !bytes.Equal(got.Pix, m.Pix) {
			t.Errorf("%d channels came back as %v", channels, got)
		}
	}
}

const skimage = `
import sys
from skimage import io, metrics
files = [io.imread(name) for name in sys.argv[1:]]
for a, b in zip(files[::2], files[1::2]):
    print(metrics.peak_signal_noise_ratio(a, b), metrics.structural_similarity(a, b, channel_axis=2 if a.ndim == 3 else None))
`

func TestFidelityMatchesScikitImage(t *testing.T) {
	const python = "/usr/bin/python3" // the one that sees Debian's packages
	if exec.CommandContext(t.Context(), python, "-c", "import skimage").Run() != nil {
		t.Skip("needs python3-skimage")
	}
	images := []*Image{noise(1, 40, 23, 1), noise(2, 7, 9, 3)}
	if corpus := os.Getenv("EDGED_CORPUS"); corpus != "" {
		for _, name := range []string{"photo/kodim03.png", "medical128/mr-brain-glioma-001.jpg"} {
			images = append(images, load(t, filepath.Join(corpus, "bench", name)))
		}
	}
	args, damaged := []string{"-c", skimage}, []*Image{}
	for _, a := range images {
		b := a.Clone()
		for i, v := range b.Pix {
			b.Pix[i] = v&^15 | uint8(i%7)
		}
		args, damaged = append(args, save(t, a), save(t, b)), append(damaged, b)
	}
	out, err := exec.CommandContext(t.Context(), python, args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	lines := bytes.NewReader(out)
	for i, a := range images {
		var psnr, ssim float64
		if _, err := fmt.Fscan(lines, &psnr, &ssim); err != nil {
			t.Fatal(err)
		}
		near(t, "PSNR", PSNR(a.Pix, damaged[i].Pix), psnr, 1e-9)
		near(t, "SSIM", SSIM(a, damaged[i]), ssim, 1e-9)
	}
}

func save(t *testing.T, m *Image) string {
	t.Helper()
	var file bytes.Buffer
	if err := png.Encode(&file, m.Std()); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "image.png")
	if err := os.WriteFile(path, file.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, path string) *Image {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	m, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return FromImage(m)
}
