// Package bbgan is the TPR-BBGAN image cipher, for study only.
//
// The codec supplies its fuzzy stage, autoencoder and residual. MT19937 then
// permutes and masks the stream, seeded by a Diffie-Hellman exchange that is new for each image.
//
// # Where the paper had to be interpreted
//
//   - The paper has a public key aᵇ mod c, and an unrelated private key from MT19937. So that a
//     recipient can decrypt, this is Diffie-Hellman in RFC 3526's 2048-bit group, with a random
//     secret b.
//   - It does not say how keys act on the image. Here they permute and mask the whole coded stream,
//     which is laid out as a grey square.
//   - It has patches of 32×32×64 and 164 latents. Here they are 32×32 grey patches, with 192 hidden
//     units.
//   - It keeps what has membership 1. The recipe keeps the patches in which the codec's fuzzy stage
//     finds text, 6,400 at most, and splits those 60/40.
//   - It has batch normalisation, and a ReLU on the output. The recipe normalises by the training
//     patches' mean and deviation, and the last ReLU cuts at black.
//   - It gives Eq. 10 without a first rate. The recipe runs it as written, keeping the last rate
//     when the quotient is not positive, and also safeguarded, with both gradients on one batch.
//     The first rate is plain descent's best of six.
//   - Its Eq. 13 is a bit error rate "× 100". The lab gives the share of bits that differ.
//   - It gives percentages of confidentiality and integrity, but defines no experiment, so the lab
//     does not measure them.
package bbgan
