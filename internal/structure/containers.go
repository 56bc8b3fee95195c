package structure

import "bytes"

// pdf looks for the end mark. Every update of a PDF has one, so only the last bytes tell.
func pdf(r *reader) Shape {
	end := r.written
	tail := r.before(end, 1024)
	i := bytes.LastIndex(tail, []byte("%%EOF"))
	if i < 0 || bytes.Contains(tail[i:], []byte("obj")) {
		return unfinished
	}
	// A linearized PDF has a mark near its start too, and states its length before that.
	if _, dictionary, ok := bytes.Cut(r.before(min(r.size, 1024), 1024), []byte("/Linearized")); ok {
		_, value, _ := bytes.Cut(dictionary, []byte("/L "))
		if digits := len(value) - len(bytes.TrimLeft(value, " 0123456789")); integer(string(value[:digits])) > r.size {
			return unfinished
		}
	}
	return Shape{Kind: Paged, Extent: end}
}

// zip looks for the record that ends the central directory, which only a comment follows.
func zip(r *reader) Shape {
	const record, maxComment = 22, 1<<16 - 1
	end := r.written
	for at := r.find(max(0, end-record-maxComment), 'P'); at >= 0; at = r.find(at+1, 'P') {
		if !r.has(at, "PK\x05\x06") {
			continue
		}
		if last := at + record + r.little(at+20, 2); r.holds(at, record) && last >= end && last <= r.size {
			return Shape{Kind: Extensible, Extent: r.little(at+10, 2)}
		}
	}
	return unfinished
}

// riff covers WebP, AVI and WAV. A recorder fills in the length last, and a long AVI has several.
func riff(r *reader) Shape {
	at := int64(0)
	for r.has(at, "RIFF") {
		length := r.little(at+4, 4)
		if length <= 4 || !r.holds(at+8, length) {
			return unfinished
		}
		at += 8 + length + length&1
	}
	switch {
	case r.has(8, "WEBP"):
		return Shape{Kind: Closed}
	case r.written > at: // the length is that of an earlier moment
		return unfinished
	}
	return Shape{Kind: Extensible, Extent: at}
}

// boxes covers MP4, QuickTime, HEIC, AVIF and JPEG 2000, which need both an index and data.
func boxes(r *reader) Shape {
	var index, data, movie, openEnded bool
	var count int64
	for at, end := int64(0), r.written; at < end; count++ {
		length := r.big(at, 4)
		switch length {
		case 0:
			length, openEnded = r.size-at, true
		case 1:
			length = r.big(at+8, 8)
		}
		if length < 8 || !r.holds(at, length) {
			return unfinished
		}
		switch string(r.before(at+8, 4)) {
		case "moov":
			index, movie = true, true
		case "meta", "jp2h":
			index = true
		case "moof":
			data = false
		case "mdat", "jp2c":
			data = true
		}
		at += length
	}
	switch {
	case !index || !data:
		return unfinished
	case openEnded: // its last box runs to wherever the file ends
		return Shape{Kind: Paged, Extent: r.size}
	case movie:
		return Shape{Kind: Extensible, Extent: count}
	}
	return Shape{Kind: Closed}
}
