      - uses: actions/download-artifact@v8
        with:
          name: gpu-build.lock
          path: /tmp/gpu-lock
      - name: Install the locked compilers
        run: |
          cp /tmp/gpu-lock/gpu-build.lock .
          cargo gpu-build toolchain install @@selection@@ --locked
