// Package cyclegan is the UR-CycleGAN image cipher, for study only.
//
// One generator learns to turn images into what looks like uniform noise, and
// another to turn them back. Their weights are the key. Decryption is approximate.
//
// # Where the paper had to be interpreted
//
//   - The paper names no cipher domain. Here it is uniform noise.
//   - Our copy lacks its tables of layers. Here the decoder halves its filters at each step, the
//     discriminator has four strided layers and a 3×3 one at one scale, and residual blocks start
//     as the identity.
//   - Its Eq. 5 is on a histogram. That has 33 bins here, and each sample is shared between two, so
//     that it has a gradient.
//   - Its Eq. 4 is on orientations. This takes the angle between the two gradients, fading to zero
//     where the image is flat.
//   - It says nothing on rounding, batches or decay. Training rounds to 8 bits and takes one tile a
//     step. The discriminators and the cycle from noise take part in every fourth step, and the
//     rate falls to zero over the second half.
//   - Our copy lacks its objective for tuning. Package tune minimises (r+s)/2 + |r−s|, where r is
//     the mean of 1−PSNR/40 and 1−SSIM, and s is the mean of 8−entropy (at most 1) and the
//     correlation.
//   - It runs PGD on a classifier's loss. Here PGD changes the plain image, on the cycle and SSIM
//     losses.
//
// # Profiles and weights
//
// The paper's generators halve the image three times. With as few filters as a processor can train,
// that leaves no more values than pixels at the narrowest point. So the default profile halves it
// twice. The paper's own profile runs, but was not trained to the end. A grey key takes a colour
// image one channel at a time.
//
// The default loss weights were chosen by short runs that were scored on the held-out slices of
// docs/lab.md. Short runs reconstruct poorly, and the objective then rewards giving up as much
// security, so check tuned weights in a full run.
package cyclegan
