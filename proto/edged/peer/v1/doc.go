// Package peerv1 is the protocol between two nodes.
// It is generated from the .proto files beside it.
package peerv1
