// Package residual codes the samples of a tile, exactly or within a tolerance.
//
// A linear predictor, fitted to each plane of the tile, makes a first guess. A
// small net then reads the coded neighbours, that guess's errors, the earlier
// planes and the autoencoder's picture, and says how the sample is distributed.
// Its answer picks a rANS table, which goes on learning from the tile.
//
// Samples are visited along diagonals, on which none depends on another, so the
// decoder can use vector lanes as well as the encoder.
// Each row runs three samples behind the one above it. For each plane of a tile:
//
//   - The encoder fits a linear predictor of 17 to 31 taps by weighted least squares, and sends its
//     weights. It also says whether the plane is coded relative to the first, and whether it looks
//     drawn.
//   - A net of 32, 24, 16 and 4 units, which is 1,216 multiplies, reads its inputs divided by the
//     local activity. It gives a mean, a scale and a tail weight. The first, the second and the
//     later planes each have a net, and only the first sees the autoencoder's picture.
//   - Those three numbers pick one of 1,536 tables. The sample's rank around the mean becomes one
//     of 64 tokens and some plain bits. In a drawn plane, four tokens say "the same as" the left or
//     the upper neighbour, or one of the last two outliers.
//   - rANS with four interleaved states codes the tokens.
//
// A plane of two values goes through a binary coder instead, with a context of 14 neighbours.
package residual
