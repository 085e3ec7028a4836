package lift

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"bulkhead/internal/reference"
)

func TestFromProcess(t *testing.T) {
	values := map[string]string{
		"A": "k3Jd8sLq0ZxV", "SAME": "k3Jd8sLq0ZxV", "URL": "pg://u:k3Jd8sLq0ZxV@db", "WEAK": "postgres",
		"EMPTY": "", "SCOPED": reference.To("SCOPED"), "ODD": "BULKHEAD",
	}
	short := strings.NewReplacer(reference.Prefix, "<", reference.Suffix, ">")
	for _, test := range []struct{ env, args, want string }{
		{env: "X=ak3Jd8sLq0ZxVb|SAME=k3Jd8sLq0ZxV|Y=pg://u:k3Jd8sLq0ZxV@db|BARE|EMPTY=", want: "X=a<A>b|SAME=<SAME>|Y=<URL>|BARE|EMPTY="},
		{env: "POSTGRES_USER=postgres|POSTGRES_PASSWORD=postgres|WEAK=postgres|PW=postgres2", want: "POSTGRES_USER=postgres|POSTGRES_PASSWORD=<WEAK>|WEAK=<WEAK>|PW=postgres2"},
		{env: "DB=postgres://postgres:postgres@postgres/postgres", want: "DB=postgres://postgres:<WEAK>@postgres/postgres"},
		{args: "postgres|--requirepass|postgres|-a|postgres|-U|postgres", want: "postgres|--requirepass|<WEAK>|-a|<WEAK>|-U|postgres"},
		{args: "sh|-c|x --password='postgres' k3Jd8sLq0ZxV", want: "sh|-c|x --password='<WEAK>' <A>"},
		{env: "KEY=" + reference.To("A") + "|SCOPED=a-guess-at-the-value", want: "KEY=<A>|SCOPED=a-guess-at-the-value"},
	} {
		env, args := strings.Split(test.env, "|"), strings.Split(test.args, "|")
		FromProcess(values, env, args)
		require.Equal(t, test.want, short.Replace(strings.Join(env, "|")+strings.Join(args, "|")))
	}
}
