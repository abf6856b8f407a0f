// Command libnvml is a simulated libnvidia-ml.so.1, to be built with
// -buildmode=c-shared. It only translates: the rules are in package nvidia.
//
// The library serves the node in whose root it lies.
package main

//go:generate go test .. -run=TestEverySymbolIsExported -update

// #cgo LDFLAGS: -ldl
import "C"

func main() {}
