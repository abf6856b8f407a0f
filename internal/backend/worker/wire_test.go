package worker

import (
	"io"
	"net"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
)

func TestACallOvertakesOneThatHangs(t *testing.T) {
	ours, theirs := net.Pipe()
	defer ours.Close()
	ended := t.Context().Done()
	serveConn(theirs, func(r request, _ func(device.Event)) reply {
		if r.Method == "hung" {
			<-ended
		}
		return reply{Result: []byte(strconv.Quote(r.Method))}
	})
	c := newClient(ours, nil)
	hung := c.send(request{Method: "hung"})
	require.JSONEq(t, `"well"`, string((<-c.send(request{Method: "well"})).reply.Result))
	require.Empty(t, hung)

	require.NoError(t, theirs.Close())
	require.ErrorIs(t, (<-hung).err, io.EOF)
	require.Error(t, (<-c.send(request{})).err)
}
