// Package qwlstm is the quantum-walk and LSTM image cipher, for study only.
//
// Two angles set a quantum walk, an LSTM continues the walk's probabilities
// into a key matrix, and the matrix masks and permutes each channel. There is
// no nonce: a key treats every image alike.
//
// # Where the paper had to be interpreted
//
//   - The paper has a ring of 240, and no number of steps. This has a ring of 241 and 300 steps,
//     because an even ring leaves three cells in four empty.
//   - It has min-max scaling and its inverse. This takes low-order digits of the probabilities and
//     of the predictions.
//   - It gives no size or training for the LSTM. This has 16 units and 30 epochs of backpropagation
//     through time, and is then fed its own predictions' digits.
//   - It has one matrix to mask and to sort by. This takes other digits for each job, and a new
//     stretch for each channel.
//   - It fixes the platform, to repeat the matrix. This uses no fused operations and no library
//     functions, so amd64 and arm64 agree.
//   - It tests a slightly changed key. Here the change is about 10⁻¹⁴ on the coin's angle.
package qwlstm
