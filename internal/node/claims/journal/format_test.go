package journal

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kerf-dra/kerf/internal/device"
)

// fullFormatOne has every field of format 1, each with a value of its own. It must never be edited.
const fullFormatOne = `{"claim":{"uid":"u","namespace":"ns","name":"n"},"phase":"releasing",` +
	`"partition":{"device":"d","chips":["c"],"profile":"p","aliases":["a"],"placement":2,"static":true,` +
	`"card":{"id":"card-id","name":"card-name"},"id":3,"tuning":"Long"},"costs":{"c":{"memory":5}},"admin":true,"boot":"b",` +
	`"made":"2026-01-01T00:00:00Z","replayUntil":"2026-01-02T00:00:00Z","served":true,"formerIDs":[4],` +
	`"requests":["r"],"cdiAliases":["old"],"heldSince":"2026-01-03T00:00:00Z","serial":7}`

// requireAllSet fails for each field of a struct, however deep, that has its zero value.
func requireAllSet(t *testing.T, path string, value reflect.Value) {
	require.False(t, value.IsZero(), "%s is not stored: add it to format.go", path)
	if value.Kind() == reflect.Struct && value.Type() != reflect.TypeFor[time.Time]() {
		for i := range value.NumField() {
			requireAllSet(t, path+"."+value.Type().Field(i).Name, value.Field(i))
		}
	}
}

// A field that is added to Record or to device.Partition fails this test until it is stored.
func TestNoFieldOfARecordIsLost(t *testing.T) {
	read, err := decode(withEnvelope(fullFormatOne))
	require.NoError(t, err)
	requireAllSet(t, "entry", reflect.ValueOf(read))

	written, err := encode(read)
	require.NoError(t, err)
	require.Equal(t, string(withEnvelope(fullFormatOne)), string(written))
}

func TestEmptyFieldsAreLeftOut(t *testing.T) {
	const minimal = `{"claim":{"uid":"","namespace":"","name":""},"phase":"prepared",` +
		`"partition":{"device":"","chips":null,"card":{"id":"","name":""}},"serial":0}`
	empty := entry{Record: Record{Phase: Prepared}}
	written, err := encode(empty)
	require.NoError(t, err)
	require.Equal(t, string(withEnvelope(minimal)), string(written))

	read, err := decode(written)
	require.NoError(t, err)
	require.Equal(t, empty, read)
}

func TestKindFollowsFromTheFlags(t *testing.T) {
	for _, c := range []struct {
		spec  device.PartitionSpec
		admin bool
		want  Kind
	}{
		{want: WholeChip},
		{spec: device.PartitionSpec{Profile: "1g"}, want: DynamicPartition},
		{spec: device.PartitionSpec{Profile: "1g", Static: true}, want: Preexisting},
		{spec: device.PartitionSpec{Static: true}, want: Preexisting},
		{spec: device.PartitionSpec{Profile: "1g", Static: true}, admin: true, want: AdminAccess},
	} {
		require.Equal(t, c.want, Record{Partition: device.Partition{PartitionSpec: c.spec}, Admin: c.admin}.Kind(), "%+v", c)
	}
}
