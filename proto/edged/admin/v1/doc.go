// Package adminv1 is the API with which local programs control a daemon.
// It is generated from the .proto files beside it.
package adminv1
