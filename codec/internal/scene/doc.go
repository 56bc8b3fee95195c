// Package scene codes a picture against what earlier pictures of the same scene
// have shown. For each sample, or each coefficient of a JPEG, a scene holds the
// last value, a running mean and the usual miss. It also holds the nets that
// weigh those against the picture's own neighbours, which go on learning.
//
// # Predicted pictures
//
// A net reads the logarithms of magnitudes around a value. It gives a weight for each of some
// signed terms, which makes the mean, and the scales of two logistic distributions, of which one
// can lean to the last value. A range coder uses their mixture. The nets learn from one value in
// six, or one in three for DC, by RMSProp in integers. A large picture is cut into up to four
// bands, one for each thread, whose nets are averaged afterwards.
//
// A raster's samples and a JPEG's DC are coded along the diagonals of tiles of up to 512×128, and a
// raster first has a motion vector for each 16×16 block. Their net has 32, 16 and 32 units. Its 24
// terms are the neighbours' changes and errors, the mean and the last picture around the sample,
// and the earlier channels.
//
// A JPEG's dequantised AC is coded a row of blocks at a time, frequency by frequency, with a flag
// for each block's end. Its net has 40, 32 and 20 units. Its 12 terms are the last value, a gain
// and a shift that are fitted over nearby blocks, and the continuity of the picture and of its
// change across the edges of blocks.
//
// # Drawn pictures
//
// The stream says which 16×16 blocks have changed. Their pixels are coded as in package recall, by
// a memory that has first read the last four contents of each block. It makes two more offers: the
// pixel that was there before, and the one that follows where the pattern was last seen.
//
// # Limits
//
// A scene takes 4 bytes for each sample of a raster, or 8 for a drawn one of over 8 bits. For a
// JPEG it takes 4 for each coefficient, up to the last of its block that has lately not been zero.
// A JPEG with coefficients beyond those of 8-bit samples has no scene, and neither has a picture
// beyond these unpacked sizes. Both ends must keep to them, so they belong to the stream's version.
//
//	                                       version 2             version 3
//	a raster's samples                     14 MiB                14 MiB
//	a JPEG's scene                         56 MiB                512 MiB
//	its coefficients, at 2 bytes each      10 times the file,    40 times the file,
//	                                       up to 28 MiB          up to 256 MiB
//	a reference that keeps older views     32 MiB                256 MiB
//
// # Priors
//
// The nets start from priors.bin, which this command made. docs/codec.md credits the pictures.
//
//	go run ./codec/internal/scene/mkpriors codec/internal/scene/priors.bin 2500 \
//		corpus/sequences/train/* corpus/train/photo corpus/train/photo corpus/train/photo corpus/train/photo
package scene
