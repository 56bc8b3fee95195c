// Package fleetv1 is what the members of a fleet leave with their broker.
// It is generated from the .proto files beside it.
package fleetv1
