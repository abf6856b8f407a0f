// Command libdcmi is a simulated libdcmi.so, to be built with
// -buildmode=c-shared. It only translates: the rules are in package ascend.
//
// The library serves the node in whose root it lies.
package main

// #cgo LDFLAGS: -ldl
import "C"

func main() {}
