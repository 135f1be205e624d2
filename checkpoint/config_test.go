package checkpoint

import "testing"

func TestValidateRefusesNegativeSettings(t *testing.T) {
	for _, c := range []Config{{Interval: -1}, {MinPause: -1}, {Timeout: -1}, {TolerableFailures: -2}, {Retain: -1}} {
		if c.Validate() == nil {
			t.Errorf("%+v is accepted", c)
		}
	}
	if err := (Config{TolerableFailures: NoFailures}).Validate(); err != nil {
		t.Error(err)
	}
}
