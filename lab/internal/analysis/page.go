package analysis

import (
	"cmp"
	"fmt"
	"image"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/edged/edged/internal/measure"
	"github.com/edged/edged/internal/report"
	"github.com/edged/edged/lab/internal/imagefile"
)

const thumbnailSide = 256

func thumbnail(m *measure.Image) image.Image {
	if longest := max(m.Width, m.Height); longest > thumbnailSide {
		m = imagefile.Resize(m, max(m.Width*thumbnailSide/longest, 1), max(m.Height*thumbnailSide/longest, 1))
	}
	return m.Std()
}

// middle cuts where thumbnail scales, since scaling would smooth noise into grey.
func middle(m *measure.Image) image.Image {
	part := measure.NewImage(min(m.Width, thumbnailSide), min(m.Height, thumbnailSide), m.Channels)
	for y := range part.Height {
		for x := range part.Width {
			copy(part.Pixel(x, y), m.Pixel(x+(m.Width-part.Width)/2, y+(m.Height-part.Height)/2))
		}
	}
	return part.Std()
}

func (r Recovery) String() string {
	switch {
	case r.Refused:
		return "refused"
	case r.Exact:
		return "exact"
	}
	return fmt.Sprintf("%.1f dB, SSIM %.3f", r.PSNR, r.SSIM)
}

func (r Recovery) figure(name string) report.Figure {
	if r.Refused {
		return report.Figure{Caption: name + ": " + r.String()}
	}
	return report.Image(name+": "+r.String(), r.picture)
}

func (c Change) cell() report.Cell {
	return report.Judged(fmt.Sprintf("%.4f, %.4f", c.NPCR, c.UACI), c.Passes)
}

// Best returns the nearer of the two attacks' results.
func (a Attacks) Best() Recovery {
	if a.Matching.PSNR > a.Learning.PSNR {
		return a.Matching
	}
	return a.Learning
}

// addRow adds a row with a cell for each column.
func addRow[C any](t *report.Table, name string, columns []C, cell func(C) any) {
	row := []any{name}
	for _, c := range columns {
		row = append(row, cell(c))
	}
	t.Row(row...)
}

func (c Column) label() string {
	if c.Broken {
		return c.Name + " (broken)"
	}
	return c.Name
}

// Finding says in a sentence which ciphers the attacks broke.
func (r *Result) Finding() string {
	var broken, held []string
	for _, c := range r.Columns {
		if c.Broken {
			broken = append(broken, c.Name)
		} else {
			held = append(held, c.Name)
		}
	}
	const attacker = "With %d other images and their cipher images, and no key, an attacker "
	if broken == nil {
		return fmt.Sprintf(attacker+"recovered this one from none of the ciphers.", knownImages)
	}
	return fmt.Sprintf(attacker+"recovered this one from %s, and not from %s.", knownImages,
		english.OxfordWordSeries(broken, "and"), cmp.Or(english.OxfordWordSeries(held, "or"), "any other"))
}

func defineTerms(p *report.Page) {
	p.Define("Plain image, cipher image", "An image before and after encryption.")
	p.Define("Broken", fmt.Sprintf("An attack came %d dB nearer to the image than the mean of the known images does, and has a higher SSIM.", brokenBy))
	p.Define("Nonce", "A random value that makes each encryption differ.")
	p.Define("dB", report.PSNR)
	p.Define("SSIM", report.SSIM)
	p.Define("Bit error rate", report.BitErrorRate)
	p.Define("Entropy", report.Entropy)
	p.Define("Chi-squared", "How far the histogram is from flat. Random bytes give about 255.")
	p.Define("Correlation", report.Correlation)
	p.Define("NPCR", "The share of samples that differ between two cipher images. Unrelated noise gives 99.6%.")
	p.Define("UACI", "The mean size of those differences, as a share of 255. Unrelated noise gives 33.5%.")
	p.Define("Quantum walk, LSTM", "The simulated particle and the small network from which qw-lstm makes its mask.")
	p.Define("MT19937, HPKE", "The Mersenne Twister, a generator that is not made for secrecy; and RFC 9180's public-key encryption, which the daemon uses.")
}

func introduce(p *report.Page) {
	p.Heading("The ciphers")
	p.Text("An image cipher turns a picture into another that looks like noise, and the right key turns it back. " +
		"The first three below come from research papers, and are here for study: looking like noise does not make a picture secret.")
	p.Entry("tpr-bbgan", "It first compresses the image, with a small neural network and a list of corrections. A generator of pseudo-random numbers then shuffles and masks the bytes. "+
		"The key is a public and a private half, and each image gets a new mask. It decrypts exactly.")
	p.Entry("qw-lstm", "It simulates a quantum particle that wanders on a grid, and a small neural network continues the pattern until it is as large as the image. "+
		"That pattern masks and shuffles the pixels. The key is two angles, and it gives every image of one size the same mask. It decrypts exactly.")
	p.Entry("ur-cyclegan", "One neural network is trained to turn images into noise, and a second to turn the noise back. "+
		"The key is what the two have learnt. It decrypts only to a likeness of the image.")
	p.Entry("edged (HPKE)", "This is what the daemon itself does, for comparison. It compresses the image, and encrypts the bytes with a standard public-key cipher "+
		"that knows nothing of images. It decrypts exactly, and refuses what was altered.")
}

func (r *Result) table(p *report.Page) *report.Table {
	names := []string{""}
	for _, c := range r.Columns {
		names = append(names, c.label())
	}
	return p.Table(names...)
}

// figures adds a row with a figure for each column, after the one that they are compared with.
func (r *Result) figures(p *report.Page, first report.Figure, figure func(Column) report.Figure) {
	row := []report.Figure{first}
	for _, c := range r.Columns {
		row = append(row, figure(c))
	}
	p.Figures(row...)
}

// Page lays the result out as a report.
func (r *Result) Page() *report.Page {
	p := report.New("Three image ciphers beside edged's sealing", r.Finding())
	defineTerms(p)
	introduce(p)
	p.Text(fmt.Sprintf("The image under test is %s, which has %d×%d pixels and %d samples in all.", r.Image, r.plain.Width, r.plain.Height, len(r.plain.Pix)))
	if r.StarterKey {
		p.Text("No ur-cyclegan key was given, so its column is of a tiny network that learnt from the known images for some seconds. " +
			"Train one with `edgectl lab train` and pass it with --key.")
	}
	r.attacks(p)
	r.pictures(p)
	r.statistics(p)
	r.perturbations(p)
	r.damage(p)
	return p
}

func (r *Result) pictures(p *report.Page) {
	p.Heading("Cipher images and decryptions")
	p.Text("tpr-bbgan and edged code the image first, so their cipher images are smaller. Of a large cipher image, the middle is shown.")
	plain := report.Image("plain", thumbnail(r.plain))
	r.figures(p, plain, func(c Column) report.Figure { return report.Image(c.Name, middle(c.cipher)) })
	r.figures(p, plain, func(c Column) report.Figure { return c.Decrypted.figure(c.Name) })
	t := r.table(p)
	addRow(t, "Decrypted", r.Columns, func(c Column) any { return c.Decrypted })
	addRow(t, "Bit error rate", r.Columns, func(c Column) any { return fmt.Sprintf("%.4f", c.Decrypted.BitErrorRate) })
	addRow(t, "Cipher image", r.Columns, func(c Column) any { return humanize.Bytes(uint64(c.Samples)) })
	addRow(t, "CPU to encrypt", r.Columns, func(c Column) any { return fmt.Sprintf("%.3f s", c.EncryptSeconds) })
	addRow(t, "CPU to decrypt", r.Columns, func(c Column) any { return fmt.Sprintf("%.3f s", c.DecryptSeconds) })
	addRow(t, "Memory allocated to encrypt", r.Columns, func(c Column) any { return humanize.Bytes(c.Allocated) })
}

func (r *Result) statistics(p *report.Page) {
	p.Heading("Statistics of the cipher images")
	p.Text(fmt.Sprintf("A tick marks what random bytes of that length would give, at significance %g. The changed pixel and the "+
		"changed key differ in one bit. A cipher that passes on the unchanged image has a nonce, and passes the next two rows for that reason alone.", significance))
	var all []Statistics
	for _, c := range r.Columns {
		all = append(all, c.Statistics)
	}
	statisticsTable(p, all)
	r.figures(p, histogram("plain", r.plain), func(c Column) report.Figure { return histogram(c.Name, c.cipher) })
	for _, d := range directions {
		r.figures(p, scatter("plain", d.name, r.plain, d.step), func(c Column) report.Figure { return scatter(c.Name, d.name, c.cipher, d.step) })
	}

	p.Heading("The quantum walk with and without its LSTM")
	p.Text("Without the LSTM, one quadrant of the walk is repeated. As published, the ring is even and the quadrant is min-max scaled; otherwise the ring is odd and low-order digits are used.")
	walks := slices.Concat(all[1:2], r.Walks)
	statisticsTable(p, walks)
	var row []report.Figure
	for _, s := range walks {
		row = append(row, report.Image(s.Name, middle(s.cipher)), histogram(s.Name, s.cipher))
	}
	p.Figures(row...)
}

func statisticsTable(p *report.Page, all []Statistics) {
	names := []string{""}
	for _, s := range all {
		names = append(names, s.Name)
	}
	t, chiLimit, z := p.Table(names...), measure.ChiSquaredLimit(significance), distuv.UnitNormal.Quantile(1-significance/2)
	addRow(t, "Entropy, bits", all, func(s Statistics) any {
		mean, deviation := measure.IdealEntropy(s.Samples)
		return report.Judged(fmt.Sprintf("%.5f", s.Entropy), math.Abs(s.Entropy-mean) < z*deviation)
	})
	addRow(t, "Ideal entropy for the length", all, func(s Statistics) any {
		mean, deviation := measure.IdealEntropy(s.Samples)
		return fmt.Sprintf("%.5f ± %.1g", mean, deviation)
	})
	addRow(t, fmt.Sprintf("Chi-squared (under %.0f)", chiLimit), all, func(s Statistics) any {
		return report.Judged(fmt.Sprintf("%.0f", s.ChiSquared), s.ChiSquared < chiLimit)
	})
	for i, d := range directions {
		addRow(t, "Correlation, "+d.name, all, func(s Statistics) any {
			return report.Judged(fmt.Sprintf("%.4f", s.Correlation[i]), math.Abs(float64(s.Correlation[i])) < z/math.Sqrt(float64(s.Samples)))
		})
	}
	addRow(t, "NPCR and UACI, %: nothing changed", all, func(s Statistics) any { return s.Repeated.cell() })
	addRow(t, "NPCR and UACI, %: a changed pixel", all, func(s Statistics) any { return s.PixelChanged.cell() })
	addRow(t, "NPCR and UACI, %: a changed key", all, func(s Statistics) any { return s.KeyChanged.cell() })
	addRow(t, "Critical NPCR and UACI", all, func(s Statistics) any {
		c := measure.CriticalValues(s.Samples, significance)
		return fmt.Sprintf("≥ %.3f, %.3f–%.3f", c.MinNPCR, c.MinUACI, c.MaxUACI)
	})
}

func histogram(name string, m *measure.Image) report.Figure {
	counts := measure.Histogram(m.Pix)
	return report.Histogram("Histogram of "+name, report.Axes{X: "sample value", Y: "samples"}, counts[:])
}

func scatter(name, direction string, m *measure.Image, step image.Point) report.Figure {
	const points = 2000
	a, b := measure.Neighbours(m, step)
	var s report.Series
	for i := 0; i < len(a); i += len(a)/points | 1 {
		s.X, s.Y = append(s.X, float64(a[i])), append(s.Y, float64(b[i]))
	}
	return report.Scatter("Neighbours in "+name, report.Axes{X: "sample", Y: direction + " neighbour"}, s)
}

func (r *Result) attacks(p *report.Page) {
	p.Heading("Known plaintexts under a reused key")
	p.Text(fmt.Sprintf("The attacker holds %d other images (%d of them synthetic) with their cipher images, and no key. All are grey and %d pixels a side. "+
		"Matching undoes a fixed mask and permutation. Learning trains a small network to decrypt. An attack has learnt something if it beats the mean of the known images.",
		knownImages, knownImages-r.realKnown, attackSide))
	t := r.table(p)
	addRow(t, "Verdict", r.Columns, func(c Column) any {
		if c.Broken {
			return report.Cell{Text: "broken", Bad: true}
		}
		return "not broken here"
	})
	addRow(t, "Matching", r.Columns, func(c Column) any { return c.Attacks.Matching })
	addRow(t, "Learning", r.Columns, func(c Column) any { return c.Attacks.Learning })
	addRow(t, "Mean of the known images", r.Columns, func(Column) any { return r.Guess })
	r.figures(p, report.Image("the target", r.target.Std()), func(c Column) report.Figure {
		f := c.Attacks.Best().figure(c.label())
		f.Bad = c.Broken
		return f
	})
	p.Text("That these two attacks fail against a cipher proves little. tpr-bbgan escapes them by its nonce and by coding first, but its mask comes " +
		"from MT19937, whose state can be solved for from enough known output, and nothing authenticates its cipher image. HPKE has neither weakness.")
}

func (r *Result) perturbations(p *report.Page) {
	p.Heading("Projected gradient descent against ur-cyclegan")
	p.Text(fmt.Sprintf("The plain image is changed by at most %d levels a sample before encryption: at random, or in %d steps against the networks' gradient.", pgdReach, pgdSteps))
	p.Figures(report.Image("the target", r.target.Std()), r.PGD.Clean.figure("unchanged"), r.PGD.Random.figure("random"), r.PGD.Adversarial.figure("adversarial"), report.Figure{})
}

func (r *Result) damage(p *report.Page) {
	p.Heading("Noise and cropping")
	p.Text("The cipher image is damaged, then decrypted. The papers count a legible result as robustness; it also means that tampering goes unnoticed. The daemon refuses, and has the file sent again.")
	for _, d := range damages {
		r.figures(p, report.Figure{Caption: d.name}, func(c Column) report.Figure { return c.Damaged[d.key].figure(c.Name) })
	}
}
