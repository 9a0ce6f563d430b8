{{- if include "turnwheel.bundlesRedis" . }}
{{- $redis := .Values.redis }}
{{- $part := dict "root" . "component" "redis" "values" $redis }}
{{ include "turnwheel.server" $part }}
    spec:
      {{- include "turnwheel.podSpec" $part | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote $redis.image }}
          command: [redis-server]
          args:
            - --port
            - "6379"
            - --dir
            - /data
            - --requirepass
            - $(REDISCLI_AUTH)
            - --appendonly
            - "yes"
            - --appendfsync
            - always
            - --save
            - ""
            - --maxmemory-policy
            - noeviction
            - --lazyfree-lazy-expire
            - "yes"
            # The other half is for the fork that rewrites the log, and for admitted turns to finish.
            - --maxmemory
            - {{ div (include "turnwheel.mebibytes" $redis.memory) 2 }}mb
          ports:
            - {name: redis, containerPort: 6379}
          env:
            - name: REDISCLI_AUTH
              {{- include "turnwheel.fromSecret" (list . $redis.passwordSecret) | nindent 14 }}
          # The port answers while Redis loads its log, so a long load is not taken for a hang.
          livenessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            exec:
              command: [redis-cli, -e, -h, 127.0.0.1, -p, "6379", ping]
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: {{ quote $redis.cpu }}, memory: {{ $redis.memory }}}
            limits: {memory: {{ $redis.memory }}}
          securityContext: {{- include "turnwheel.confinement" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
  {{- include "turnwheel.serverVolume" $part | nindent 2 }}
---
{{ include "turnwheel.serverService" (set $part "port" 6379) }}
{{- end }}
