// Package edged is the root of a daemon that moves images between gateways,
// byte for byte, sealed and audited. It holds no code: the programs are
// cmd/edged and cmd/edgectl, and docs/architecture.md is the map.
package edged
