package daemon

import (
	"fmt"
	"math/big"
	"testing"
	"time"
)

func FuzzATimeToLiveIsTheSumOfItsParts(f *testing.F) {
	f.Add(uint64(30), uint64(1))
	f.Add(uint64(0), uint64(0))
	f.Add(uint64(213504), uint64(0)) // 2^64 nanoseconds, and a little.
	f.Fuzz(func(t *testing.T, days, hours uint64) {
		sum := float64(days)*24 + float64(hours)
		for _, text := range []string{fmt.Sprintf("%dd%dh", days, hours), fmt.Sprintf("%dh%dd", hours, days)} {
			got, err := parseTTL(text)
			if valid := sum > 0 && sum <= 10*365*24; valid != (err == nil) || valid && got != time.Duration(sum)*time.Hour {
				t.Fatalf("%s gave %v, %v", text, got, err)
			}
		}
	})
}

func FuzzASizeIsExactOrRefused(f *testing.F) {
	f.Add(uint32(10), uint8(2), "1e30G")
	f.Add(uint32(1<<20), uint8(4), "-1")
	f.Fuzz(func(t *testing.T, count uint32, unit uint8, other string) {
		unit %= 5
		text, want := fmt.Sprintf("%d%c", count, "kMGTP"[unit]), new(big.Int).Lsh(big.NewInt(int64(count)), 10*uint(unit+1))
		if got, err := parseSize(text); err == nil && want.Cmp(big.NewInt(got)) != 0 || err != nil && want.BitLen() <= 60 {
			t.Fatalf("%s gave %d, %v", text, got, err)
		}
		if got, _ := parseSize(other); got < 0 {
			t.Fatalf("%q gave %d", other, got)
		}
		if got, err := parseTTL(other); err == nil && got <= 0 && other != "never" {
			t.Fatalf("%q gave %v", other, got)
		}
	})
}
