package worker

import (
	"encoding/json"
	"io"
	"sync"
	"time"

	"github.com/kerf-dra/kerf/internal/device"
)

// The parent and a worker exchange JSON values. Both are the same binary, so the
// format needs no versions. net/rpc is not used: its server waits for its calls when
// the parent has gone, and its reflection makes the linker keep every unused method,
// which adds half to the program's size.

type request struct {
	// Number pairs a request with its reply, since calls overtake each other.
	Number uint64          `json:"number"`
	Method string          `json:"method"`
	Card   device.Address  `json:"card,omitzero"`
	Arg    json.RawMessage `json:"arg,omitempty"`
	// Timeout is when a method that can give a partial answer should give it.
	Timeout time.Duration `json:"timeout"`
}

type reply struct {
	Number uint64          `json:"number"`
	Result json.RawMessage `json:"result,omitempty"`
	Err    *device.Error   `json:"err,omitempty"`
	// MustRestart says that the process's library is of no further use.
	MustRestart bool `json:"mustRestart,omitempty"`
	// LeftHanging says that a thread of the process may still be stuck in the library.
	LeftHanging bool `json:"leftHanging,omitempty"`
	// Event is set in a message that answers no request, and has nothing else.
	Event *device.Event `json:"event,omitempty"`
}

// client is the parent's end of a connection.
type client struct {
	sending  sync.Mutex
	requests *json.Encoder
	// drained closes when the last reply has been read.
	drained chan struct{}

	mu         sync.Mutex
	lastNumber uint64
	waiting    map[uint64]chan<- response
	broken     error
}

// response is a reply, or the error of the connection that kept it from arriving.
type response struct {
	reply reply
	err   error
}

// newClient returns a client that passes the worker's events to report.
func newClient(conn io.ReadWriter, report func(device.Event)) *client {
	c := &client{requests: json.NewEncoder(conn), drained: make(chan struct{}), waiting: map[uint64]chan<- response{}}
	go c.receive(json.NewDecoder(conn), report)
	return c
}

// send sends a request. The channel gets exactly one response.
func (c *client) send(r request) <-chan response {
	done := make(chan response, 1)
	c.mu.Lock()
	c.lastNumber++
	r.Number = c.lastNumber
	c.waiting[r.Number] = done
	err := c.broken
	c.mu.Unlock()
	if err == nil {
		c.sending.Lock()
		err = c.requests.Encode(r)
		c.sending.Unlock()
	}
	if err != nil {
		c.fail(err)
	}
	return done
}

func (c *client) receive(replies *json.Decoder, report func(device.Event)) {
	defer close(c.drained)
	for {
		var r reply
		if err := replies.Decode(&r); err != nil {
			c.fail(err)
			return
		}
		if r.Event != nil {
			report(*r.Event)
			continue
		}
		c.mu.Lock()
		if done, ok := c.waiting[r.Number]; ok {
			done <- response{reply: r}
			delete(c.waiting, r.Number)
		}
		c.mu.Unlock()
	}
}

// fail ends all calls, present and future.
func (c *client) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.broken = err
	for _, done := range c.waiting {
		done <- response{err: err}
	}
	clear(c.waiting)
}

// handler serves a request. It may keep report, to send events at any time.
type handler func(r request, report func(device.Event)) reply

// server is the worker's end of a connection.
type server struct {
	// broken gets the first error that makes the connection useless.
	broken chan error

	sending sync.Mutex
	replies *json.Encoder
}

// serveConn serves each request in a goroutine of its own. The channel gets the
// error that ends the connection.
func serveConn(conn io.ReadWriter, handle handler) <-chan error {
	s := &server{replies: json.NewEncoder(conn), broken: make(chan error, 1)}
	go s.receive(json.NewDecoder(conn), handle)
	return s.broken
}

func (s *server) receive(requests *json.Decoder, handle handler) {
	for {
		var r request
		if err := requests.Decode(&r); err != nil {
			s.fail(err)
			return
		}
		go func() {
			answer := handle(r, s.report)
			answer.Number = r.Number
			s.send(answer)
		}()
	}
}

func (s *server) report(event device.Event) { s.send(reply{Event: &event}) }

func (s *server) send(r reply) {
	s.sending.Lock()
	defer s.sending.Unlock()
	if err := s.replies.Encode(r); err != nil {
		s.fail(err)
	}
}

func (s *server) fail(err error) {
	select {
	case s.broken <- err:
	default:
	}
}
