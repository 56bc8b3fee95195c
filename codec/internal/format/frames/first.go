package frames

import "io"

// First returns the first JPEG near the start of a file, or nil.
func First(file *io.SectionReader) *io.SectionReader {
	w := newWindow(file)
	defer w.close()
	for at := w.index(0, maxGap, start); at >= 0; {
		p := w.picture(at)
		if p.scan > 0 {
			return io.NewSectionReader(file, at, p.end-at)
		}
		at = w.index(p.end, maxGap, start)
	}
	return nil
}
