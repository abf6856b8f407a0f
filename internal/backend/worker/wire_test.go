package worker

import (
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-dra/kerf/internal/device"
)

func connect(t *testing.T, handle func(Request) Reply) (c *client, worker io.Closer) {
	ours, theirs := net.Pipe()
	t.Cleanup(func() { require.NoError(t, ours.Close()) })
	answer(theirs, func(request Request, _ func(device.Event)) Reply { return handle(request) })
	return newClient(ours, func(device.Event) {}), theirs
}

func TestACallOvertakesOneThatHangs(t *testing.T) {
	ended := t.Context().Done()
	c, worker := connect(t, func(request Request) Reply {
		if request.Card.ID == "hung" {
			<-ended
		}
		return Reply{Card: device.Card{Address: request.Card}}
	})
	hung := c.call(Request{Card: device.Address{ID: "hung"}})
	require.Equal(t, "well", (<-c.call(Request{Card: device.Address{ID: "well"}})).reply.Card.ID)
	require.Empty(t, hung)

	require.NoError(t, worker.Close())
	require.ErrorIs(t, (<-hung).err, io.EOF)
	require.Error(t, (<-c.call(Request{})).err)
}

func TestCommonEditsAreSentOnlyWhenTheyChange(t *testing.T) {
	edits := func(version string) *device.Edits {
		return &device.Edits{Common: cdispec.ContainerEdits{Env: []string{version}}}
	}
	c, _ := connect(t, func(request Request) Reply {
		if request.Method == "Carve" {
			return Reply{CreateResult: device.CreateResult{Edits: edits(request.Card.ID)}}
		}
		return Reply{Edits: edits(request.Card.ID)}
	})
	for _, step := range []struct {
		version string
		same    bool
	}{{"a", false}, {"a", true}, {"b", false}, {"a", false}} {
		request := Request{Method: "Edits", Card: device.Address{ID: step.version}}
		reply := (<-c.call(request)).reply
		require.Equal(t, edits(step.version), reply.Edits)
		require.Equal(t, step.same, reply.SameCommon)

		request.Method = "Carve"
		reply = (<-c.call(request)).reply
		require.Equal(t, edits(step.version), reply.CreateResult.Edits)
		require.True(t, reply.SameCommon)
	}
}
