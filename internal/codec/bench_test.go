package codec_test

import "testing"

type payment struct {
	Card     string
	Cents    int64
	Merchant uint32
	Risk     float64
	Online   bool
}

func BenchmarkCodec(b *testing.B) {
	benchmarkCodec(b, "int64", int64(1<<40))
	benchmarkCodec(b, "struct", payment{"4000-1234-5678", 129_900, 70_000, 0.25, true})
	benchmarkCodec(b, "array", [13]uint64{1, 20, 300, 4000, 50_000, 600_000, 1 << 40})
	benchmarkCodec(b, "json", map[string]any{"Card": "4000-1234-5678", "Cents": 129_900.0, "Merchant": 70_000.0, "Risk": 0.25, "Online": true})
}

func benchmarkCodec[T any](b *testing.B, name string, v T) {
	c, buf := mustFor[T](b), encode(b, v)
	b.Run(name+"/append", func(b *testing.B) {
		for b.Loop() {
			if _, err := c.Append(buf[:0], &v); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run(name+"/decode", func(b *testing.B) {
		for b.Loop() {
			if err := c.Decode(buf, &v); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkKey(b *testing.B) {
	type userDay struct {
		User string
		Day  int32
	}
	benchmarkKey(b, "int64", int64(1_000_000))
	benchmarkKey(b, "string", "4000-1234-5678")
	benchmarkKey(b, "struct", userDay{"4000-1234-5678", 20_000})
}

func benchmarkKey[K comparable](b *testing.B, name string, key K) {
	k, buf := mustKey[K](b), make([]byte, 0, 64)
	b.Run(name+"/append", func(b *testing.B) {
		for b.Loop() {
			k.Append(buf, key)
		}
	})
	b.Run(name+"/ordered", func(b *testing.B) {
		for b.Loop() {
			k.AppendOrdered(buf, key)
		}
	})
}
