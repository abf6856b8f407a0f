// Package soak drives the claim manager, its journal and its workers through
// long random histories of claims and mishaps, and after every step compares a
// model of who holds what with the simulated hardware and the CDI files.
//
// A seed fixes the choices. It does not fix the order in which the devices of
// one claim are carved, so a failure may take several runs to come back:
//
//	go test ./test/soak -run TestModel -seed 7 -operations 20000
package soak
