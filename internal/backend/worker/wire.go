package worker

import (
	"cmp"
	"encoding/json"
	"io"
	"reflect"
	"sync"

	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-dra/kerf/internal/device"
)

// The parent and a worker exchange JSON values, and a reply has its request's
// number. net/rpc is not used: its server waits for its calls when the parent
// has gone, and its reflection makes the linker keep every unused method, which
// adds half to the program's size.

// commonEdits are the last that crossed a connection. They are most of a reply,
// are asked for with each device in each sweep, and seldom change.
type commonEdits struct{ last cdispec.ContainerEdits }

// omit takes them out of a reply that would repeat them.
func (c *commonEdits) omit(reply *Reply) {
	if edits := cmp.Or(reply.Edits, reply.CreateResult.Edits); edits != nil {
		reply.SameCommon, c.last = reflect.DeepEqual(edits.Common, c.last), edits.Common
		if reply.SameCommon {
			edits.Common = cdispec.ContainerEdits{}
		}
	}
}

// restore undoes omit.
func (c *commonEdits) restore(reply *Reply) {
	if edits := cmp.Or(reply.Edits, reply.CreateResult.Edits); edits != nil {
		if reply.SameCommon {
			edits.Common = c.last
		}
		c.last = edits.Common
	}
}

// client is the parent's end.
type client struct {
	sending  sync.Mutex
	requests *json.Encoder
	// drained closes when the last reply has been read.
	drained chan struct{}

	mu      sync.Mutex
	last    uint64
	waiting map[uint64]chan<- outcome
	broken  error
}

// outcome has an error if there was no reply.
type outcome struct {
	reply Reply
	err   error
}

// newClient returns a client that passes the worker's events to report.
func newClient(conn io.ReadWriter, report func(device.Event)) *client {
	c := &client{requests: json.NewEncoder(conn), drained: make(chan struct{}), waiting: map[uint64]chan<- outcome{}}
	go c.receive(json.NewDecoder(conn), report)
	return c
}

func (c *client) call(request Request) <-chan outcome {
	done := make(chan outcome, 1)
	c.mu.Lock()
	c.last++
	request.Number, c.waiting[c.last] = c.last, done
	err := c.broken
	c.mu.Unlock()
	if err == nil {
		c.sending.Lock()
		err = c.requests.Encode(request)
		c.sending.Unlock()
	}
	if err != nil {
		c.fail(err)
	}
	return done
}

func (c *client) receive(replies *json.Decoder, report func(device.Event)) {
	defer close(c.drained)
	var common commonEdits
	for {
		var reply Reply
		if err := replies.Decode(&reply); err != nil {
			c.fail(err)
			return
		}
		if reply.Event != nil {
			report(*reply.Event)
			continue
		}
		common.restore(&reply)
		c.mu.Lock()
		if done, ok := c.waiting[reply.Number]; ok {
			done <- outcome{reply: reply}
			delete(c.waiting, reply.Number)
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
		done <- outcome{err: err}
	}
	clear(c.waiting)
}

// handler serves a request. It may keep report, to send events at any time.
type handler func(request Request, report func(device.Event)) Reply

// server is the worker's end.
type server struct {
	requests *json.Decoder
	handle   handler
	// broken gets the error that makes the connection useless.
	broken chan error

	sending sync.Mutex
	replies *json.Encoder
	common  commonEdits
}

// answer serves requests until the channel says why it no longer can.
func answer(conn io.ReadWriter, handle handler) <-chan error {
	s := &server{requests: json.NewDecoder(conn), replies: json.NewEncoder(conn), handle: handle, broken: make(chan error, 1)}
	go s.next()
	return s.broken
}

// next hands on the reading and not the call, which so waits for no thread to wake.
func (s *server) next() {
	var request Request
	if err := s.requests.Decode(&request); err != nil {
		s.fail(err)
		return
	}
	go s.next()
	reply := s.handle(request, s.report)
	reply.Number = request.Number
	s.send(reply)
}

func (s *server) report(event device.Event) { s.send(Reply{Event: &event}) }

func (s *server) send(reply Reply) {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.common.omit(&reply)
	if err := s.replies.Encode(reply); err != nil {
		s.fail(err)
	}
}

// fail reports the first error only.
func (s *server) fail(err error) {
	select {
	case s.broken <- err:
	default:
	}
}
