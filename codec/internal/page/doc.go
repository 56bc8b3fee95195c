// Package page codes one raster. A page travels as a sketch, which holds the
// plan for its channels, its text mask and its latents, and then as tiles,
// each of which needs only the sketch.
//
// # Channels
//
// Green is coded first. Unused values are left out of a sparse histogram, and a colour image of up
// to 9 megapixels with at most 512 colours becomes one plane of indices. An error only fills the
// gaps between such values or colours, so a lossy fidelity codes eight bands of the image both ways
// and takes the cheaper. A no-data value is pinned: it and its two neighbours are repeated among
// the levels so often that no error leads from one to another.
//
// # Text
//
// The first channel is cut into 32×32 patches and scaled to 0-255. Each patch is normalised by its
// own mean, and the deviation of its batch of 128 is the width of a triangular membership function
// for "paper". An 8×8 cell is text if it holds a sample of membership 0. The batch's skew tells
// whether ink is dark or light, and on the other side the triangle is three times as wide.
//
// # Latents
//
// The autoencoder has dense ReLU layers of 1024, 192, 164, 192 and 1024 units. The latents of text
// patches are quantised with two thirds of the others' step. When a residual follows, the step is
// chosen so that the latents take about 1% of the stream, and colour is one mean for each patch.
//
// # Recall
//
// If a sample of rows shows repeats, the encoder codes a few tiles both ways, and takes package
// recall where that saves 5% or more. Recall offers the pixels that followed the patterns of 24,
// 14, 8, 4 and 2 neighbours, and then the left and the upper neighbour. Its tiles are up to
// 2048×1024.
package page
