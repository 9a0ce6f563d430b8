{{- if include "turnwheel.bundlesArchive" . }}
{{- $archive := .Values.archive }}
{{- $part := dict "root" . "component" "archive" "values" $archive }}
{{ include "turnwheel.server" $part }}
    spec:
      {{- include "turnwheel.podSpec" $part | nindent 6 }}
      containers:
        - name: archive
          image: {{ quote $archive.image }}
          args:
            - postgres
            - --port=5432
            - --listen_addresses=*
            - --max_connections={{ int $archive.maxConnections }}
            - --shared_buffers={{ div (include "turnwheel.mebibytes" $archive.memory) 4 }}MB
          ports:
            - {name: archive, containerPort: 5432}
          env:
            - {name: POSTGRES_USER, value: turnwheel}
            - {name: PGUSER, value: turnwheel}
            # PostgreSQL must own its folder, which it cannot do with the volume's root.
            - {name: PGDATA, value: /var/lib/postgresql/data/archive}
            - name: POSTGRES_PASSWORD
              {{- include "turnwheel.fromSecret" (list . $archive.passwordSecret) | nindent 14 }}
          # No liveness probe, which could kill it again and again while it recovers from a crash.
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --port=5432]
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: {{ quote $archive.cpu }}, memory: {{ $archive.memory }}}
            limits: {memory: {{ $archive.memory }}}
          securityContext: {{- include "turnwheel.confinement" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: sockets, mountPath: /var/run/postgresql}
            - {name: shared-memory, mountPath: /dev/shm}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: sockets, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
        - {name: tmp, emptyDir: {}}
  {{- include "turnwheel.serverVolume" $part | nindent 2 }}
---
{{ include "turnwheel.serverService" (set $part "port" 5432) }}
{{- end }}
