package detect

import (
	"fmt"
	"strings"
	"testing"
)

func TestVariables(t *testing.T) {
	token := "ghp_" + strings.Repeat("a1", 18)
	for entry, want := range map[string]string{
		"DB_PASSWORD=hunter22": ByName, "PGPASSWORD=hunter22": ByName, "SMTP_PASS=hunter22": ByName, "APP_KEY=base64:abc/def": ByName,
		"AWS_SECRET_ACCESS_KEY=/Wx9k+Zq1": ByName, "JWT_SECRET=$ecret!9x": ByName, "PIN_PASSWORD=83927461": ByName, "apiKey=hunter22": ByName,
		"ANY=" + token: "github-token", "DATABASE_URL=postgres://shop:hunter22@db/shop": "password-in-url", "R=redis://:hunter22@cache": "password-in-url",

		"POSTGRES_PASSWORD=postgres": "weak", "DB_PASSWORD=abc": "weak",

		"DB_PASSWORD=": "", "DB_PASSWORD=BULKHEAD_SECRET_DB_PASSWORD.ref": "", "U=pg://shop:BULKHEAD_SECRET_A.ref@db": "", "U=pg://shop:${PW}@db": "",
		"DB_PASSWORD_FILE=db.txt": "", "TLS_KEY=/certs/tls.key": "", "MYSQL_ALLOW_EMPTY_PASSWORD=yes": "", "TOKEN_TTL=3600000": "", "PWD=/Srv": "",
		"GPG_KEY=A035C8C19219BA82": "", "STRIPE_PUBLIC_KEY=pk_live_123": "", "KEYCLOAK_ADMIN=operator": "", "U=http://host:8080/a@b": "", "MAX_TOKENS=100000": "",
	} {
		name, value, _ := strings.Cut(entry, "=")
		got := ""
		if hits := InVariable(name, value); len(hits) > 0 {
			got = hits[0].Rule
		} else if IsCredential(name, value) {
			got = "weak"
		}
		if got != want {
			t.Errorf("%s: %q, want %q", entry, got, want)
		}
	}
}

func TestFiles(t *testing.T) {
	body := strings.Repeat("QUJD", 40)
	for _, c := range []struct{ name, content, want string }{
		{".env", "\uFEFFA=1\r\n# OLD_PASSWORD='hunter 22'\r\nURL=pg://u:hunter22@db\r\n", "credential-name OLD_PASSWORD 2;password-in-url URL 3;"},
		{"compose.yaml", "environment:\n  - API_TOKEN=hunter22\n  B_PASSWORD: ${X:-example}\nsecrets: [db_password]\n", "credential-name API_TOKEN 2;"},
		{"conf/app.json", `{"user": "a", "password": "hunter22"}`, "credential-name password 1;"},
		{"tls.pem", "\n-----BEGIN EC PRIVATE KEY-----\n" + body, "private-key  2;"},
		{"acme.json", `{"PrivateKey": "MII` + body + `"}`, "private-key PrivateKey 1;"},
		{"main.py", "password = read_password\nkey = 'AKIA" + strings.Repeat("Q2", 8) + "'", "aws-key  2;"},
		{"parser.go", `const header = "-----BEGIN RSA PRIVATE KEY-----"`, ""},
		{".env.example", "DB_PASSWORD=fill-me-in", ""},
		{"locales/de.json", `{"password": "Kennwort"}`, ""},
	} {
		var got strings.Builder
		for _, hit := range InFile(c.name, []byte(c.content)) {
			fmt.Fprintf(&got, "%s %s %d;", hit.Rule, hit.Name, hit.Line)
		}
		if got.String() != c.want {
			t.Errorf("%s: %q, want %q", c.name, got.String(), c.want)
		}
	}
}
