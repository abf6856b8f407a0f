// Package worker runs a vendor's library in child processes. A call into C cannot
// be cancelled, a library cannot be unloaded, and a library that crashes takes its
// process along. A child process can simply be killed.
//
// The parent uses a [Pool] as the backend, and each child runs [Serve].
//
//	methods.go      every backend call, declared once for both sides
//	protocol.go     how a declaration becomes a request, a handler and a reply
//	wire.go         requests and replies on the socket
//	serve.go        the child's main function
//	call.go         one call from start to end: locks, timeouts and back-off
//	assign.go       which process gets a call, and when a process ends
//	start.go        starting a process, and what follows a failed start
//	list.go         listing the cards, which needs a new process
//	events.go       listening for events while processes are replaced
//	load.go         reading the load without getting in the way of other calls
//	changelock.go   keeping another Kerf off a card that is being changed
//	pause.go        letting go of the vendor's driver
package worker
