package wire

import (
	"testing"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/internal/testing/testutil"
)

func TestPayloadWhoseIDIsInAHeaderNeverPassesForAPrefix(t *testing.T) {
	data := []byte{0, 0, 0, 0, 7}
	headers := []kafka.Header{{Key: "__value_schema_id"}}
	_, err := schemaID(kafka.Part{Headers: headers}, data)
	testutil.ErrorContains(t, err, "has the header __value_schema_id")
	id, err := schemaID(kafka.Part{Key: true, Headers: headers}, data)
	testutil.NoError(t, err)
	testutil.Equal(t, id, 7)
}

func TestHeaderIsNotRegisteredUnderTheValuesSubject(t *testing.T) {
	_, err := new(serde[int]).Serialize(t.Context(), kafka.Part{Header: true}, 1)
	testutil.ErrorContains(t, err, "none for headers")
}
