// Package codec turns a file into frames and back.
//
// A file that a container can split travels as samples: a fuzzy stage marks
// its text, an autoencoder gives a preview, and a learned residual makes it as
// faithful as asked. Any other file travels as its own bytes. The package knows
// no key, peer or path. docs/codec.md explains the methods.
//
// # The stream
//
// Numbers are unsigned varints, and a block is a length and that many bytes. The four parts are:
//
//   - The head has the version, the file's size, and the route as a block. Unless the route is
//     "bytes", it goes on with the model's ID in 8 bytes, the fidelity (0 to 3 for exact, text,
//     bounded and latent), the greatest error, the memory that joining takes, the lengths of Rest
//     and Coded, the number of rasters, and each raster's width, height, channels and depth.
//   - The latent part has a block for each raster, written by the binary coder. It holds the
//     palette, the channels' plans, the text mask and the latents.
//   - The residual part has a block for each tile, raster by raster and row by row. That starts
//     with a block of the tile's two-valued and recalled planes. For the other planes it has their
//     predictors, a block of plain bits, four 64-bit states, and 32-bit words.
//   - The bytes part has the container's Rest as chunks, and then its Coded as it is. On the
//     "bytes" route it has the file as chunks.
//
// A chunk is a block that stands for 1 MiB, or for what is left. If it is shorter than that, it is
// one or more zstd frames.
//
// # Streams that use a reference
//
// Before its route, such a head has the block "ref", the reference's ID in 8 bytes, and five
// numbers: the view; whether the picture is unrelated, similar or the same (0 to 2); whether it is
// coded alone, predicted or drawn (0 to 2); its place among the rasters; and how many blocks and AC
// coefficients a JPEG has.
//
// A lossy head has more at its end. If the picture is coded alone, that is the version that the
// stream would have without the reference. Otherwise it is the step of the rounding and, unless
// that is 0, the least and greatest value of each of four channels.
//
// Unless the main picture is coded alone, it is left out of the first three parts, and the fourth
// starts with it. A drawn picture is one block. A predicted one is a block with its motion or
// quantiser steps, and a block for each band. A Rest of up to 4 MiB follows as a block of copies
// and new bytes, the number of new bytes that this leaves out, and those as chunks. New bytes go
// through a context model that the reference keeps training, or as chunks if there are over 16 KiB.
//
// # Choosing a view
//
// A reference holds up to six views. A view has the last file's Rest, a 24×24 sketch of its main
// picture, and a scene. The main picture is a JPEG's coefficients, or else the largest raster. The
// encoder takes the view of the same size whose sketch has the most similar gradients, and goes by
// their squared correlation:
//
//   - From 0.75, the picture is coded by the scene, and its view replaces the old one.
//   - From 0.4, or if the picture looks drawn, it is coded by the scene, and the old view stays
//     too.
//   - Below that, it is coded alone and starts a scene.
//
// A view is dropped after 64 files that do not match it, or after 16 if none ever has. Every 32nd
// picture of a view is also coded alone. If that is 3% shorter, the view's pictures go alone, with
// another trial every 8th.
//
// At the bounded fidelity, each sample is rounded to a multiple of twice the error plus one, within
// its channel's range, and the scene codes the number of that multiple. Channels that would arrive
// exact are not rounded. A lossy picture that is coded alone teaches the numbers of what arrives.
// Those are noisy, so the next picture takes the scene without a trial if 98% of it has hardly
// changed, and the one after has the trial. A file that arrives exact anyway, such as a JPEG, is
// treated as exact.
//
// # Stored references and models
//
// A stored reference is the line "edged reference", a version byte, its ID, and a zstd stream of
// its parts. The ID is the first 8 bytes of a SHA-256 over those parts. In version 2, a scene of
// over 256 KiB is replaced by its hash, the name of a file of its own, and the place of each chunk
// there. A chunk is about 128 KiB of rows as one zstd frame, with the length of each row and then
// their bytes. A large scene in version 1 moves to such a file when it is first read.
//
// A model is the line "edged model", a version byte, and little-endian integers. Its ID is the
// first 8 bytes of its SHA-256.
//
// # Sharing memory and cores
//
// Files get memory in order of arrival, but one may pass any that it does not delay. None waits for
// a core behind a file four times its size. What a large image leaves is collected before the next
// one is allocated.
package codec
