// Package format has no code. Each of its subpackages splits one file format, and this comment has
// what they share: how to add one, and the layout of each one's Rest. docs/formats.md says which
// files are split.
//
// # Adding a format
//
// Implement container.Format in a package here, and list it in codec/format.go. Make rasters with
// NewBandedRaster, and reach them by rows. If the files only hold pictures of other formats, a
// nest.Shell and a nest.Finder are enough. Set Parts.Version if older receivers cannot join the
// parts.
//
// Package containertest checks the promises of that interface: exact and lossy round trips, memory
// accounting, huge declared sizes and forged parts. To fuzz one parser:
//
//	go test ./codec/internal/format/pdf -run '^$' -fuzz FuzzFormat -fuzztime 10m
//
// # Samples
//
// Signed samples are offset by half their range, and palette indices are renumbered from dark to
// bright. PBM and white-is-zero TIFF are inverted, and BMP's blue and red are swapped. A BMP whose
// palette is the plain grey ramp counts as grey. A colour mosaic with even sides becomes an image
// of half the width and height, with a channel for each of the four filters in a square.
//
// # The Rest
//
// A Rest starts with a byte. It is 1, or 2 where a TIFF or JPEG uses what stream version 2 added,
// or 3 for a file with spans. Below, a number is an unsigned varint, and a string is a number and
// so many bytes. Padding is whatever follows a row's last sample, with any sample bits in its first
// byte set to zero. Both ends read the image's size and kind from the file's own header, so those
// are not repeated.
//
// # Files with spans
//
// A finder lists spans, which are the pictures inside a file. A span is a list of pieces, and a
// piece is some made-up bytes and then a range of the file. The receiver drops the made-up bytes
// again. They give bare data the header of a format that can hold them:
//
//   - A FITS image, a thermal plane, and a PDF's CCITT, LZW, run-length, plain or deflated image
//     become a TIFF.
//   - A PDF's deflated image with row filters becomes a PNG.
//   - A TIFF's JPEG strip or tile becomes a JPEG, with the tables that its page shares.
//   - JPEG frames, strips or tiles in a row, with the same size and tables and no restart markers,
//     become one tall JPEG of up to 4 MiB, with a restart marker between them.
//
// What is left of a TIFF or a radiometric JPEG is split by its own format, with zeros in place of
// the spans. The PDF finder reads the objects from start to end, without the cross-reference table,
// and counts an image's channels from the length of its data. The movie finder goes by JPEG's own
// markers, and gives up after 4 MiB without a frame.
//
// In this layout, parts are the count of a picture's images, the length of its coded bytes, and its
// Rest as a string.
//
//	number                 1 if what is left of the file was split, else 0
//	parts, number          if so, those parts and the memory that joining them takes
//	string                 if not, the bytes between the spans
//	number                 the count of spans
//	string, parts, number  for each span: its format, its parts and the count of its pieces
//	three numbers          after each span, for each piece: the count of made-up bytes,
//	                       the gap since the last range, and the size of its range
//
// # PNM, BMP and DICOM
//
//	string  the file before the first row
//	string  the file after the last row
//	bytes   each row's padding
//
// A DICOM's frames are stacked into one image. The bits above Bits Stored should be zero or repeat
// the sign. If any does not, as with an embedded overlay, a second image holds the differences.
//
// A frame of DICOM's RLE has the bit that offsets signed samples, and its header. Then each segment
// has its PackBits choices as in TIFF, the count of bytes that they reproduce, and its tail.
//
// # PNG
//
//	string   the file before the first IDAT chunk
//	string   the file after the last, with an animation's later frames
//	bytes    for each row, its filter type and padding
//	numbers  the size of each IDAT chunk
//
// The recipe for the zlib stream travels beside the Rest. A lossy PNG has only the two strings, and
// the receiver filters and deflates it anew.
//
// # TIFF
//
//	number          the count of holes, which are runs of adjacent strips or tiles
//	string, number  for each hole, the bytes before it and its size
//	string          the file after the last hole
//	bytes           the padding of each strip or tile in file order, with what overhangs the page
//	string, string  for each PackBits, LZW or CCITT strip or tile, its choices and its tail
//
// The sender encodes each of those strips again and compares. The choices steer the encoder. For
// LZW they are the number of codes between clears, and for Group 3 each row's fill bits,
// end-of-line code and kind. For PackBits they are one of four rules for runs of two bytes. Where
// no rule fits, they add the longest packets, whether packets cross rows, and each packet that
// departs from all that. The tail is the strip from the first byte that differs, and is usually
// empty. If tails pass a tenth of the image data, the file travels as bytes. All deflated strips
// share one recipe.
//
// Pages that cannot be split stay in the Rest. A page with more than four samples a pixel becomes
// one image for each sample.
//
// A lossy TIFF has no choices, tails or recipe. Its strips refill their holes, any that no longer
// fit go to the end of the file, and the gaps are zeroed. It is sent exactly if its tables of
// offsets and sizes are too narrow for the new values, or share bytes with other fields.
//
// # JPEG
//
// The samples are the DC planes, each counted from its least value, and components of one size
// share an image. Coded holds the other coefficients, range-coded in 1, 2 or 4 upright strips, each
// on its own core. All scans advance together over one row of blocks, so memory is a few such rows
// and four bytes a block.
//
// The Rest has the model's version and the file's size. For each picture it has the offset, the
// least DC values and the strips' lengths. For each scan it has the length, the padding bits, and
// the places where a run of empty blocks was cut short. Then it says which standard tables were
// removed, and ends with all remaining bytes. The standard Huffman tables, and libjpeg's quantisers
// at every quality, are replaced by a number.
//
// Five or more pictures in a row are frames, and become spans. In a tall picture of frames, a block
// whose DC is that of the frame before may say that all of it is.
//
// A lossless JPEG's Rest says whether the samples are signed, and has the width of their mosaic,
// the headers, the count of bytes that coding them again reproduces, and the tail.
//
// The start marker may lie anywhere in the first 512 bytes. If a picture of one scan cannot be
// rebuilt, it is read again strictly, and each stretch that no encoder would write becomes a patch
// in the Rest: its first MCU, how many MCUs it stands for, and its bytes. Coding goes on after the
// next restart marker, or without those at the next byte, since Huffman codes soon fall into step
// again. A picture of several scans keeps those before the first bad one, and is modelled without
// the low bits that they lack.
//
// The model estimates each coefficient from the steps that remain across its block's four edges,
// and its magnitude from nearby frequencies, the left and upper blocks and the component before.
// Its priors come from 8 photographs and 10 scans, saved by cjpeg (libjpeg-turbo 2.1.5) at
// qualities 40 to 98. New priors change the stream, so raise modelVersion with them.
//
//	go run ./codec/internal/format/jpeg/mkpriors codec/internal/format/jpeg/priors.bin \
//		train/photo train/photo train/photo train/photo train/text
//
// # Deflate
//
// A recipe names the guesser's settings, and range-codes each block's type and length and each
// place where the real stream departs from the guess. The zlib header and the first block narrow
// down zlib's level, strategy, memory level and window. The sender tries those that are left, and
// drops each after a few wrong guesses. If none fits, it tries settings that resemble zlib-ng,
// libdeflate and Go on the first 16,384 tokens, and records the stream with the best.
//
// Whatever a recipe says, the receiver stops at about 512 search steps for each plain byte.
package format
